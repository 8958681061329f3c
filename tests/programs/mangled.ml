(* An operator, a closure and the standard library, for tests/system/names.c. *)
let[@inline never] ( +! ) a b = a + b

let[@inline never] total prices = List.fold_left (fun sum price -> 1 + (sum +! price)) 0 prices

let () = exit (total [ 1; 2 ] - 5)
