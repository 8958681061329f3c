(* Answers five requests, the last of which fails and asks for a recording.

     ocamlopt -g pttrail.mli pttrail.ml example.ml -cclib "$(pkg-config --libs pttrail)" -o example
     PTTRAIL_FILE=example.trail ./example && ptctl report example.trail *)

let request_name = Pttrail.name "request"
let check_name = Pttrail.name "check"
let fib_name = Pttrail.name "fib"

let[@inline never] check (n : int) : unit =
  Pttrail.enter check_name;
  if n < 0 then invalid_arg "a negative number"

let[@inline never] rec fib (n : int) : int =
  Pttrail.enter fib_name;
  if n < 2 then n else fib (n - 1) + fib (n - 2)

let answer (n : int) : unit =
  match Pttrail.span request_name (fun () -> check n; 1 + fib n) with
  | result -> Printf.printf "%d\n" result
  | exception Invalid_argument reason -> Pttrail.snapshot reason

let () = List.iter answer [ 1; 5; 10; 2; -1 ]
