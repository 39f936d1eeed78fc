/* The keyboard and the mouse. The first call sets their interrupts up. */
#pragma once

enum {
    KEY_BACKSPACE = 8,
    KEY_TAB = 9,
    KEY_ENTER = 10,
    KEY_ESC = 27,
    KEY_ESCAPE = 27,
    KEY_SPACE = 32,
    KEY_UP = 256,
    KEY_DOWN = 257,
    KEY_LEFT = 258,
    KEY_RIGHT = 259,
};

int read_key(void); /* waits; a character or a KEY_ name, not echoed */
int poll_key(void); /* as read_key, but 0 at once if there is none */
char *read_line(char *line, int size); /* echoes until Enter, and leaves the newline out */
int read_mouse(int *dx, int *dy); /* waits for a move or a click; dy is down; returns the buttons: 1 left, 2 right, 4 middle */
