/* The console calls of DOS compilers. */
#include "conio.h"
#include "internal.h"

PUBLIC int getch(void)
{
    return maraging_key(1);
}

PUBLIC int kbhit(void)
{
    return maraging_has_key();
}

PUBLIC void clrscr(void)
{
    maraging_write("\033[2J\033[H", 7);
}

PUBLIC void gotoxy(int column, int row)
{
    if (column >= 1 && column <= 80 && row >= 1 && row <= 25) maraging_cursor = (row - 1) * 80 + column - 1;
}
