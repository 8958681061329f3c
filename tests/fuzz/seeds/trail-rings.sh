# shellcheck shell=bash
perl -e 'sub event { pack("VvvQQQ", $_[1], 0, 16 + $_[0], ++$time * 20, 1, 0) }
         sub thread { map { event($_, $_[0]) } 5, 0, 1, 8, 9, 7, 6 }
         print join("\n====\n", "\0" x 64 . "pttrail\1", join("", thread(1), thread(2)),
                    join("", event(1, 3), "\0" x 96, thread(1), event(0, 3), "\0"))' >rings
