# Usage: awk -f include-order.awk include-order.txt FILE...
# Prints each include that runs against the order, and then fails. Paths start at the tree's top.

function folder_of(path) {
    sub(/\/[^\/]*$/, "", path)
    return path
}

function allowed(from, to) {
    if (from == to || (to ~ /\// && folder_of(from) == to))
        return 1
    return line[to] > line[from] && (part[to] == part[from] || part[to] == parts)
}

function refuse(problem) {
    printf "%s:%d: %s\n", FILENAME, FNR, problem
    failed = 1
}

NR == FNR {
    parts += NF == 0
    for (i = 1; !/^#/ && i <= NF; i++) {
        line[$i] = NR
        part[$i] = parts
    }
    next
}

split($0, quoted, "\"") > 2 && /^ *# *include *"[^"]*\// {
    from = folder_of(FILENAME)
    to = folder_of(quoted[2])
    if (!(from in line) || !(to in line))
        refuse((from in line ? to : from) "/ is not in " ARGV[1])
    else if (!allowed(from, to))
        refuse(from "/ may not include " quoted[2] "; see " ARGV[1])
}

END { exit failed }
