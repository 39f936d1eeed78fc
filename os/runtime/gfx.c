/* Graphics through the Bochs VBE registers, which QEMU and VirtualBox both have. */
#include "gfx.h"
#include "internal.h"

enum { VBE_INDEX = 0x1CE, VBE_DATA = 0x1CF, VBE_WIDTH = 1, VBE_HEIGHT, VBE_DEPTH, VBE_ENABLE, VBE_ON_LINEAR = 0x41 };
enum { SEQUENCER = 0x3C4, GRAPHICS = 0x3CE, GLYPH_WIDTH = 8, GLYPH_HEIGHT = 16 };

static uint32_t *const framebuffer = (uint32_t *)0xE0000000;
static int screen_width, screen_height;
static uint8_t font[256][GLYPH_HEIGHT];

/* The firmware's font lies in plane 2, 32 bytes a glyph, until a graphics mode overwrites it. */
static void copy_font(void)
{
    port_write16(SEQUENCER, 0x0604); /* no odd/even addressing */
    port_write16(GRAPHICS, 0x0204);  /* read plane 2 */
    port_write16(GRAPHICS, 0x0005);
    port_write16(GRAPHICS, 0x0406);  /* at 0xA0000 */
    for (int glyph = 0; glyph < 256; glyph++)
        for (int row = 0; row < GLYPH_HEIGHT; row++) font[glyph][row] = ((volatile uint8_t *)0xA0000)[glyph * 32 + row];
}

static void vbe_write(int index, int value)
{
    port_write16(VBE_INDEX, index);
    port_write16(VBE_DATA, value);
}

static void set_mode(int width, int height)
{
    if (!screen_width) copy_font();
    screen_width = width;
    screen_height = height;
    vbe_write(VBE_ENABLE, 0);
    vbe_write(VBE_WIDTH, width);
    vbe_write(VBE_HEIGHT, height);
    vbe_write(VBE_DEPTH, 32);
    vbe_write(VBE_ENABLE, VBE_ON_LINEAR);
}

static void plot(int x, int y, uint32_t color)
{
    if (x >= 0 && x < screen_width && y >= 0 && y < screen_height) framebuffer[y * screen_width + x] = color;
}

/* For the `video` setting: the stub calls this, and the Multiboot info then describes the mode. */
PUBLIC void maraging_start_video(int width, int height, uint32_t *info)
{
    enum { FLAGS = 0, HAS_FRAMEBUFFER = 1 << 12, ADDRESS = 22, PITCH = 24, WIDTH, HEIGHT, FORMAT, RGB_32 = 1 << 8 | 32 };
    set_mode(width, height);
    info[FLAGS] |= HAS_FRAMEBUFFER;
    info[ADDRESS] = (uintptr_t)framebuffer;
    info[ADDRESS + 1] = 0;
    info[PITCH] = width * 4;
    info[WIDTH] = width;
    info[HEIGHT] = height;
    info[FORMAT] = RGB_32;
}

PUBLIC uint32_t *gfx_mode(int width, int height)
{
    set_mode(width, height);
    return framebuffer;
}

PUBLIC void gfx_pixel(int x, int y, uint32_t color)
{
    plot(x, y, color);
}

static void fill(int x, int y, int width, int height, uint32_t color)
{
    for (int row = y < 0 ? 0 : y; row < y + height && row < screen_height; row++)
        for (int column = x < 0 ? 0 : x; column < x + width && column < screen_width; column++)
            framebuffer[row * screen_width + column] = color;
}

PUBLIC void gfx_rect(int x, int y, int width, int height, uint32_t color)
{
    fill(x, y, width, height, color);
}

PUBLIC void gfx_clear(uint32_t color)
{
    fill(0, 0, screen_width, screen_height, color);
}

PUBLIC void gfx_frame(int x, int y, int width, int height, uint32_t color)
{
    fill(x, y, width, 1, color);
    fill(x, y + height - 1, width, 1, color);
    fill(x, y, 1, height, color);
    fill(x + width - 1, y, 1, height, color);
}

PUBLIC void gfx_line(int x0, int y0, int x1, int y1, uint32_t color)
{
    int across = x1 < x0 ? x0 - x1 : x1 - x0, down = y1 < y0 ? y0 - y1 : y1 - y0, error = across - down;
    for (plot(x0, y0, color); x0 != x1 || y0 != y1; plot(x0, y0, color)) {
        int twice = 2 * error;
        if (twice > -down) error -= down, x0 += x0 < x1 ? 1 : -1;
        if (twice < across) error += across, y0 += y0 < y1 ? 1 : -1;
    }
}

PUBLIC void gfx_circle(int x, int y, int radius, uint32_t color)
{
    for (int dy = 0, dx = radius; dy <= radius; dy++) {
        while (dx * dx + dy * dy > radius * radius) dx--;
        fill(x - dx, y - dy, 2 * dx + 1, 1, color);
        fill(x - dx, y + dy, 2 * dx + 1, 1, color);
    }
}

PUBLIC void gfx_text(int x, int y, const char *text, uint32_t color)
{
    for (; *text; text++, x += GLYPH_WIDTH)
        for (int row = 0; row < GLYPH_HEIGHT; row++)
            for (int column = 0; column < GLYPH_WIDTH; column++)
                if (font[(uint8_t)*text][row] & 0x80 >> column) plot(x + column, y + row, color);
}
