(** libpttrail for native code. All but [name] do nothing while nothing records. *)

type name

(** Interns the text, up to its first NUL. Do it once, at the top of a module. *)
val name : string -> name

(** [span name f] shows [f ()] as a slice, which also ends if [f] raises. *)
val span : name -> (unit -> 'a) -> 'a

(** Says that the calling function has been entered. It needs no exit, so tail calls stay tail calls:
    the slice lasts until the thread's next event that is not deeper in the stack.

    It goes by its caller's frame. So mark the caller [[@inline never]], and do not compile this
    module with [-opaque]. *)
val enter : name -> unit

(** Asks the daemon for a recording with this reason, and does not wait for it. *)
val snapshot : string -> unit
