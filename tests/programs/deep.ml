(* Recurses as many levels as its argument says, and has a span at the bottom. *)

let descend_name = Pttrail.name "descend"
let bottom_name = Pttrail.name "bottom"

let[@inline never] rec descend (levels : int) : int =
  Pttrail.enter descend_name;
  1 + if levels = 1 then Pttrail.span bottom_name (fun () -> 0) else descend (levels - 1)

let () = print_int (descend (int_of_string Sys.argv.(1)))
