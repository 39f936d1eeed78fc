void kernel_main(void) {
    const char *rows[] = {"╔══════════╗", "║   MENU   ║", "╚══════════╝"};
    for (int y = 0; y < 3; y++)
        for (int x = 0; rows[y][x]; x++) ((volatile short *)0xB8000)[y * 80 + x] = 0x700 | (rows[y][x] & 0xFF);
}
