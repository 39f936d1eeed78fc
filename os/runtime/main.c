/* For a kernel that begins at main, as a hosted program does. */
#include "internal.h"

int main(int count, char **arguments);

PUBLIC void kernel_main(void)
{
    main(1, (char *[]){"kernel", 0});
}
