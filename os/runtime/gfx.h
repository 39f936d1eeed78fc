/* Graphics with 32 bits a pixel. Colours are 0xRRGGBB, and drawing is clipped to the screen. */
#pragma once
#include <stdint.h>

uint32_t *gfx_mode(int width, int height); /* returns the framebuffer, 0xE0000000 */
void gfx_pixel(int x, int y, uint32_t color);
void gfx_rect(int x, int y, int width, int height, uint32_t color); /* filled */
void gfx_text(int x, int y, const char *text, uint32_t color); /* 8x16 pixels a character */
void gfx_clear(uint32_t color);
void gfx_line(int x0, int y0, int x1, int y1, uint32_t color);
void gfx_frame(int x, int y, int width, int height, uint32_t color); /* a rectangle's outline */
void gfx_circle(int x, int y, int radius, uint32_t color); /* filled */
