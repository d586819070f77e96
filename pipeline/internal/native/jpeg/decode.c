#include "decode.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h> /* after jpeglib.h, whose configuration decides the numbers of the messages */

/* Debian builds libjpeg-turbo with the version 6 API, Ubuntu with version 8. */
#if JPEG_LIB_VERSION >= 70
#define BLOCK_SIDE(component) ((component)->DCT_h_scaled_size)
#define MIN_BLOCK_SIDE(info) ((info)->min_DCT_h_scaled_size)
#else
#define BLOCK_SIDE(component) ((component)->DCT_scaled_size)
#define MIN_BLOCK_SIDE(info) ((info)->min_DCT_scaled_size)
#endif

enum { ROW_ALIGNMENT = 32 };

_Static_assert(sizeof((gantry_jpeg_frame *)0)->message >= JMSG_LENGTH_MAX, "message is too short");

typedef struct {
  struct jpeg_decompress_struct info; /* first, so that callbacks can cast it back */
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  gantry_jpeg_status status;
  gantry_jpeg_frame *frame;
  int ran_out; /* the data ended with no end marker */
} decoder;

static _Noreturn void fail(decoder *d, gantry_jpeg_status status) {
  d->status = status;
  longjmp(d->escape, 1);
}

static _Noreturn void refuse(decoder *d, const char *why) {
  snprintf(d->frame->message, sizeof d->frame->message, "%s", why);
  fail(d, GANTRY_JPEG_REFUSED);
}

static void on_error(j_common_ptr info) {
  decoder *d = (decoder *)info;
  info->err->format_message(info, d->frame->message);
  fail(d, d->ran_out ? GANTRY_JPEG_CUT_OFF : GANTRY_JPEG_REFUSED);
}

/* libjpeg only warns of lost data, and paints the gap grey. Those warnings are errors here; the rest are dropped. */
static void on_message(j_common_ptr info, int level) {
  decoder *d = (decoder *)info;
  if (level >= 0) return;
  switch (info->err->msg_code) {
  case JWRN_JPEG_EOF:
    d->ran_out = 1;
    break;
  case JWRN_HIT_MARKER:
    fail(d, GANTRY_JPEG_CUT_OFF);
  case JWRN_EXTRANEOUS_DATA:
    /* Stray bytes before a real marker are harmless. Up to the end of the data, they are filler that was decoded. */
    if (d->ran_out) fail(d, GANTRY_JPEG_CUT_OFF);
    break;
  case JWRN_MUST_RESYNC:
  case JWRN_HUFF_BAD_CODE:
  case JWRN_ARITH_BAD_CODE:
    on_error(info);
  }
}

/* A scan of a few bytes can make libjpeg visit every block, so their number bounds the time. */
static void on_progress(j_common_ptr info) {
  decoder *d = (decoder *)info;
  if (d->info.input_scan_number > GANTRY_JPEG_MAX_SCANS) fail(d, GANTRY_JPEG_TOO_MANY_SCANS);
}

static void describe_planes(decoder *d) {
  j_decompress_ptr info = &d->info;
  gantry_jpeg_frame *frame = d->frame;
  for (int i = 0; i < info->num_components; i++) {
    jpeg_component_info *component = &info->comp_info[i];
    /* When it reduces a picture, libjpeg reduces subsampled components less. */
    int side = BLOCK_SIDE(component);
    int samples_x = component->h_samp_factor * side, pixels_x = info->max_h_samp_factor * MIN_BLOCK_SIDE(info);
    int samples_y = component->v_samp_factor * side, pixels_y = info->max_v_samp_factor * MIN_BLOCK_SIDE(info);
    if (pixels_x % samples_x || pixels_y % samples_y) refuse(d, "Fractional chroma subsampling");
    size_t pitch = ((size_t)component->width_in_blocks * side + ROW_ALIGNMENT - 1) / ROW_ALIGNMENT * ROW_ALIGNMENT;
    frame->planes[i] = (gantry_jpeg_plane){frame->size, pitch, pixels_x / samples_x, pixels_y / samples_y};
    frame->size += pitch * samples_y * info->total_iMCU_rows; /* libjpeg writes whole blocks */
  }
}

static void describe(decoder *d, int reduction) {
  j_decompress_ptr info = &d->info;
  gantry_jpeg_frame *frame = d->frame;
  if (info->data_precision != 8) refuse(d, "Samples of more than 8 bits");
  switch (info->jpeg_color_space) {
  case JCS_GRAYSCALE: frame->color = GANTRY_JPEG_GREY; break;
  case JCS_YCbCr: frame->color = GANTRY_JPEG_YCBCR; break;
  case JCS_RGB: frame->color = GANTRY_JPEG_RGB; break;
  case JCS_CMYK:
  case JCS_YCCK: frame->color = GANTRY_JPEG_CMYK; break;
  default: refuse(d, "Neither 1, 3 nor 4 colour components");
  }
  info->raw_data_out = frame->color != GANTRY_JPEG_CMYK;
  info->scale_num = 1;
  info->scale_denom = reduction;
  jpeg_calc_output_dimensions(info);
  frame->width = info->output_width;
  frame->height = info->output_height;
  frame->size = 0;
  if (info->raw_data_out) {
    describe_planes(d);
  } else {
    frame->planes[0] = (gantry_jpeg_plane){0, (size_t)frame->width * 4, 1, 1};
    frame->size = frame->planes[0].pitch * frame->height;
  }
}

static void read_planes(decoder *d, unsigned char *pixels) {
  j_decompress_ptr info = &d->info;
  JSAMPROW rows[3][MAX_SAMP_FACTOR * DCTSIZE];
  JSAMPARRAY components[3] = {rows[0], rows[1], rows[2]};
  for (size_t band = 0; band < info->total_iMCU_rows; band++) {
    for (int i = 0; i < info->num_components; i++) {
      const gantry_jpeg_plane *plane = &d->frame->planes[i];
      int count = info->comp_info[i].v_samp_factor * BLOCK_SIDE(&info->comp_info[i]);
      for (int row = 0; row < count; row++) rows[i][row] = pixels + plane->offset + (band * count + row) * plane->pitch;
    }
    if (!jpeg_read_raw_data(info, components, info->max_v_samp_factor * MIN_BLOCK_SIDE(info))) {
      fail(d, GANTRY_JPEG_CUT_OFF);
    }
  }
}

static void read_packed(decoder *d, unsigned char *pixels) {
  while (d->info.output_scanline < d->info.output_height) {
    JSAMPROW row = pixels + d->info.output_scanline * d->frame->planes[0].pitch;
    if (!jpeg_read_scanlines(&d->info, &row, 1)) fail(d, GANTRY_JPEG_CUT_OFF);
  }
}

/* Reports whether whole scans are absent, which draws no warning from libjpeg. */
static int lacks_scans(decoder *d) {
  j_decompress_ptr info = &d->info;
  for (int i = 0; i < info->num_components; i++) {
    if (!info->comp_info[i].quant_table) return 1; /* set by the component's first scan */
    if (!info->progressive_mode || !d->ran_out) continue;
    for (int k = 0; k < DCTSIZE2; k++) {
      if (info->coef_bits[i][k] != 0) return 1;
    }
  }
  return 0;
}

static void read_pixels(decoder *d, unsigned char *pixels) {
  j_decompress_ptr info = &d->info;
  jpeg_start_decompress(info); /* reads all of a file with several scans */
  if (lacks_scans(d)) fail(d, GANTRY_JPEG_CUT_OFF);
  if (info->raw_data_out) {
    read_planes(d, pixels);
  } else {
    read_packed(d, pixels);
  }
  jpeg_finish_decompress(info);
  /* Huffman data that lacks only its end marker is known to be whole. Arithmetic data decodes to something anyway. */
  if (d->ran_out && info->arith_code) fail(d, GANTRY_JPEG_CUT_OFF);
}

/* The decoder is the caller's, because longjmp may lose changes to the locals of the function that called setjmp. */
static __attribute__((noinline)) void run(decoder *d, const unsigned char *data, size_t length, int reduction,
                                          unsigned char *pixels, size_t capacity) {
  if (setjmp(d->escape)) return;
  jpeg_create_decompress(&d->info);
  d->info.progress = &d->progress;
  jpeg_mem_src(&d->info, data, length);
  jpeg_read_header(&d->info, TRUE);
  describe(d, reduction);
  if (!pixels) return;
  if (capacity < d->frame->size) refuse(d, "Output buffer too small");
  read_pixels(d, pixels);
}

gantry_jpeg_status gantry_jpeg_decode(const unsigned char *data, size_t length, int reduction, unsigned char *pixels,
                                      size_t capacity, gantry_jpeg_frame *frame) {
  decoder d = {.frame = frame, .progress.progress_monitor = on_progress};
  d.info.err = jpeg_std_error(&d.errors);
  d.errors.error_exit = on_error;
  d.errors.emit_message = on_message;
  run(&d, data, length, reduction, pixels, capacity);
  jpeg_destroy_decompress(&d.info);
  return d.status;
}
