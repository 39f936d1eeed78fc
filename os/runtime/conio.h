/* The console calls of DOS compilers. */
#pragma once

int getch(void);
int kbhit(void);
void clrscr(void);
void gotoxy(int column, int row); /* from 1 */
