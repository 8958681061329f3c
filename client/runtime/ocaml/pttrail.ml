type name = int

(* These call libpttrail with no stub between, so that it sees the OCaml function's own frame. An
   OCaml string is also a C string. A void function leaves any bits for its result, which as an
   untagged int the collector never takes for a pointer. *)

external c_name : string -> (int[@untagged]) = "native_only" "pttrail_name" [@@noalloc]

external c_begin : (name[@untagged]) -> (int[@untagged]) = "native_only" "pttrail_begin"
[@@noalloc]

external c_end : (name[@untagged]) -> (int[@untagged]) = "native_only" "pttrail_end" [@@noalloc]

external c_enter : (name[@untagged]) -> (int[@untagged]) = "native_only" "pttrail_enter"
[@@noalloc]

external c_snapshot : string -> (int[@untagged]) = "native_only" "pttrail_snapshot" [@@noalloc]

let name (text : string) : name = c_name text land 0xffff_ffff

let span (name : name) (f : unit -> 'a) : 'a =
  ignore (c_begin name);
  match f () with
  | result ->
      ignore (c_end name);
      result
  | exception failure ->
      ignore (c_end name);
      raise failure

let[@inline always] enter (name : name) : unit = ignore (c_enter name)
let snapshot (reason : string) : unit = ignore (c_snapshot reason)
