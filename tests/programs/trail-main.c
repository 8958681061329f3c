/* The executable's part of trail-tour.c, which may be in a library. */
void tour(void);

int main(void) {
    tour();
    return 0;
}
