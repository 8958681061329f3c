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

(* OCaml 5 runs C on another stack than its own, and these look back at the latter. *)

external c5_begin : (name[@untagged]) -> (int[@untagged]) = "native_only" "pttrail_ocaml5_begin"
[@@noalloc]

external c5_end : (name[@untagged]) -> (int[@untagged]) = "native_only" "pttrail_ocaml5_end"
[@@noalloc]

external c5_enter : (name[@untagged]) -> (int[@untagged]) = "native_only" "pttrail_ocaml5_enter"
[@@noalloc]

let ocaml5 : bool = Sys.ocaml_version.[0] <> '4'
let name (text : string) : name = c_name text land 0xffff_ffff

let[@inline always] finish (name : name) : unit =
  ignore (if ocaml5 then c5_end name else c_end name)

let span (name : name) (f : unit -> 'a) : 'a =
  ignore (if ocaml5 then c5_begin name else c_begin name);
  match f () with
  | result ->
      finish name;
      result
  | exception failure ->
      finish name;
      raise failure

let[@inline always] enter (name : name) : unit =
  ignore (if ocaml5 then c5_enter name else c_enter name)

let snapshot (reason : string) : unit = ignore (c_snapshot reason)
