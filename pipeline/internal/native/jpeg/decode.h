#ifndef GANTRY_JPEG_DECODE_H
#define GANTRY_JPEG_DECODE_H

#include <stddef.h>

enum { GANTRY_JPEG_MAX_SCANS = 64 };

typedef enum {
  GANTRY_JPEG_OK,
  GANTRY_JPEG_CUT_OFF,
  GANTRY_JPEG_TOO_MANY_SCANS,
  GANTRY_JPEG_REFUSED, /* the message says why */
} gantry_jpeg_status;

typedef enum { GANTRY_JPEG_GREY, GANTRY_JPEG_YCBCR, GANTRY_JPEG_RGB, GANTRY_JPEG_CMYK } gantry_jpeg_color;

typedef struct {
  size_t offset, pitch;
  int sub_x, sub_y;
} gantry_jpeg_plane;

typedef struct {
  int width, height; /* after reduction */
  gantry_jpeg_color color;
  gantry_jpeg_plane planes[3];
  size_t size;
  char message[200];
} gantry_jpeg_frame;

/* Describes the picture with its sides divided by reduction and, unless pixels is NULL, decodes it there.
   No pointer is kept after it returns. */
gantry_jpeg_status gantry_jpeg_decode(const unsigned char *data, size_t length, int reduction, unsigned char *pixels,
                                      size_t capacity, gantry_jpeg_frame *frame);

#endif
