// The program file as bytes: its header, its checksum, and the disk. docs/program-format.md
// describes it.
#pragma once

#include "program/program.h"

// Both processors that we support are little-endian, as the file is.
typedef struct __attribute__((packed)) twi_file_header {
  char magic[8];
  uint32_t version, checksum;
  uint64_t file_bytes;
  uint32_t returns_tuple, input_count, constant_count, step_count, output_count;
} twi_file_header;

// Checks that this is a whole, undamaged file of a version that we read.
tw_status twi_check_file(const char *file, int64_t bytes);

// Sets *file to memory from twi_allocate, or NULL. It reads no further than a bad header.
tw_status twi_read_file(const char *path, char **file, int64_t *bytes);
