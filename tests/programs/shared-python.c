/* An interpreter that has all of CPython in a shared library, as most builds but Debian's do. */
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv) {
    return Py_BytesMain(argc, argv);
}
