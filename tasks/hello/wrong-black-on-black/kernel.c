void kernel_main(void) {
    const char *text = "Hello, kernel!";
    for (int i = 0; text[i]; i++) ((volatile short *)0xB8000)[i] = text[i];
}
