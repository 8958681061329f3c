# shellcheck shell=bash
# For each version: a small JVM, whose thread is in a stub below a compiled method with an inlined
# one, below an interpreted one. Its tables give each field that layout.c asks for a word of its own.
perl - <<'END'
open my $source, "<", "$ENV{SOURCE}/common/runtimes/hotspot/layout.c" or die;
my @fields = map { /\[(\w+)\] = \{"(.+?)", "(.*?)"/ ? [$1, $2, $3] : () } <$source>;

for my $excess (0, 1) {
    my ($memory, %at, %used, $structs, $types) = ("\0" x 296);
    my $new = sub { my $at = length $memory; $memory .= $_[0] . "\0" x (-length($_[0]) % 8); $at };
    my $put = sub { my $at = shift; my $bytes = pack(shift, @_); substr($memory, $at, length $bytes) = $bytes };
    my $text = sub { $new->("$_[0]\0") };
    my $numbers = sub { pack("C*", map { $_ + $excess } @_) };
    my $set = sub { my ($at, %values) = @_; $put->($at + $at{$_}, "Q", $values{$_}) for keys %values; $at };
    my $object = sub { $set->($new->("\0" x shift), @_) };

    for (@fields) {
        my ($name, $type, $field) = @$_;
        my $is_static = $type =~ /^(CodeCache|AbstractInterpreter|StubRoutines|ThreadsSMRSupport|Universe)$/;
        my $family = $name =~ /^(BLOB|NMETHOD)/ ? "blob" : $name =~ /^ARRAY/ ? "array" : $type;
        my $step = $name =~ /^(HEAP_MEMORY|HEAP_MAP|THREAD_ANCHOR)$/ ? 24 : 8;

        $at{$name} = $is_static ? $new->("\0") : !$field ? 48 : ($used{$family} += $step) - $step;
        $structs .= pack("Q6", $text->($type), $text->($field), 0, $is_static, ($at{$name}) x 2) if $field;
        $types .= pack("Q5", $text->($type), 0, 0, 0, 48) if !$field;
    }
    $put->(0, "Q3", $excess, $new->($structs . "\0" x 48), $new->($types . "\0" x 40));

    my $symbol = sub { $new->(pack("Q a*", length $_[0], $_[0])) };
    my $class = $object->(8, CLASS_NAME => $symbol->("java/util/concurrent/locks/ReentrantLock"));
    my $pool = $new->(pack("x56 Q3", map { $symbol->($_) } qw(Lock.java lock tryLock)));
    $set->($pool, POOL_CACHE => $object->(8, CACHE_POOL => $pool), POOL_CLASS => $class, POOL_FILE => 1);
    my @bodies = map {
        $set->($new->("\0" x 56 . "\xff" . $numbers->(0, 20) . "\x21\0"), CONST_POOL => $pool,
            CONST_SIZE => 8, CONST_FLAGS => 1, CONST_CODE_SIZE => 8, CONST_NAME => $_)
    } 2, 3;
    my @methods = map { $object->(8, METHOD_CONST => $_) } @bodies;

    # The interpreter's codelets, and then a heap with two blocks of 512 bytes.
    my @names = map { $text->($_) } "method entry point", "ireturn", "iadd", "nmethod", "StubRoutines";
    my $interpreter = $new->(pack("(Q2 a16)3", 32, $names[0], "\x90\x55\x48\x8b\xec", 32, $names[1],
        "\xc9\x41\x5d", 32, $names[2], ""));
    my $heap = $new->("\0" x 1024);
    my ($nmethod, $stub) = ($heap + 48, $heap + 560);
    my ($code, $stub_code) = ($nmethod + 160, $stub + 160);
    $set->($_, BLOCK_IS_USED => 1) for $heap, $heap + 512;
    $set->($stub, BLOB_NAME => $names[4], BLOB_SIZE => 400, BLOB_CODE => $stub_code,
        BLOB_CODE_END => $stub_code + 64);
    $set->($nmethod, BLOB_NAME => $names[3], BLOB_SIZE => 400, BLOB_CODE => $code,
        BLOB_CODE_END => $code + 64, BLOB_FRAME_COMPLETE => 5, BLOB_FRAME_WORDS => 4,
        NMETHOD_METHOD => $methods[0], NMETHOD_ENTRY => $code, NMETHOD_DEOPT => $code + 40,
        NMETHOD_METADATA => 224, NMETHOD_SCOPES => $nmethod + 240, NMETHOD_PCS => 256, NMETHOD_PCS_END => 288);

    # A prologue, a loop with a poll, a call and an epilogue.
    $put->($code, "H*", "554883ec10" . "ffc0" . "8502" . "75fa" . "e800000000" . "4883c4105dc3");
    $put->($nmethod + 224, "Q2 x a15 L8", @methods, $numbers->(0, 1, 1, 1, 2, 6), 7, 4, 0, 0, 16, 1, 0, 0);

    my $sp = $new->("\0" x 160);
    my $bp = $sp + 120;
    $put->($sp, "Q x16 Q2", $code + 16, $bp, $interpreter + 80);
    $put->($bp - 64, "Q x32 Q x8 Q3", $bodies[0] + 52, $methods[0], $bp + 16, 0, $stub_code + 32);

    my $code_heap = $object->(56, HEAP_SEGMENT_BITS => 7);
    $set->($code_heap + $at{HEAP_MEMORY}, SPACE_LOW => $heap, SPACE_END => $heap + 1024);
    $set->($code_heap + $at{HEAP_MAP}, SPACE_LOW => $new->(pack("C*", 0 .. 3, 0 .. 3)));

    my $thread = $object->(56, THREAD_OS_THREAD => $object->(16, OS_THREAD_TID => 7),
        THREAD_STACK_BASE => $sp + 160, THREAD_STACK_SIZE => 160,
        THREAD_MONITOR => $object->(8, MONITOR_OWNER => $bp));
    $set->($thread + $at{THREAD_ANCHOR}, ANCHOR_SP => $sp + 8);
    $set->(0, CODE_LOW => $interpreter, CODE_HIGH => $heap + 1024, CALL_STUB_RETURN => $stub_code + 32,
        CODE_HEAPS => $object->(16, ARRAY_LENGTH => 1, ARRAY_DATA => $new->(pack("Q", $code_heap))),
        INTERPRETER => $object->(16, QUEUE_BUFFER => $interpreter, QUEUE_END => 96),
        THREAD_LIST => $object->(16, LIST_LENGTH => 1, LIST_THREADS => $new->(pack("Q", $thread))),
        JAVA_HEAP => $object->(8, JAVA_HEAP_IS_COLLECTING => $excess));

    my @walks = ([$stub_code, $sp], [$code + 5, $sp + 8], [$code + 1, $sp + 24], [$code + 21, $sp + 32],
        [$code + 40, $sp + 8], [$interpreter + 17, $sp + 32], [$interpreter + 49, $sp + 32],
        [$interpreter + 80, $sp + 40]);
    $put->(32, "Q*", $excess ? $bodies[1] + $at{CONST_NAME} : $nmethod + $at{NMETHOD_ID},
        map { @$_, $bp, $sp + 40 } @walks);
    open my $file, ">", "version-$excess";
    print $file $memory;
}
END
