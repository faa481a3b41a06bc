#include "program/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

enum { VERSION = 1, CHECKED_FROM = offsetof(twi_file_header, file_bytes) };

static const char magic[] = "\x89TWINOPS";

// CRC-32, eight bytes at a time: table[k][b] is the remainder of byte b followed by k zeros.
static uint32_t checksum(const char *data, int64_t bytes) {
  uint32_t table[8][256];
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t rest = byte;
    for (int bit = 0; bit < 8; bit++) rest = rest >> 1 ^ (rest & 1 ? 0xedb88320 : 0);
    table[0][byte] = rest;
  }
  for (int k = 1; k < 8; k++) {
    for (int byte = 0; byte < 256; byte++)
      table[k][byte] = table[k - 1][byte] >> 8 ^ table[0][table[k - 1][byte] & 0xff];
  }
  uint32_t sum = UINT32_MAX;
  for (; bytes >= 8; data += 8, bytes -= 8) {
    uint64_t word;
    memcpy(&word, data, 8);
    word ^= sum;
    sum = 0;
    for (int k = 0; k < 8; k++) sum ^= table[7 - k][word >> 8 * k & 0xff];
  }
  while (bytes--) sum = sum >> 8 ^ table[0][(sum ^ (uint8_t)*data++) & 0xff];
  return ~sum;
}

#define REFUSE(...) twi_error(TW_VALUE_ERROR, NULL, __VA_ARGS__)

// `start` has the file's first bytes, up to a header's.
static tw_status check_header(const char *start, int64_t bytes) {
  static const char pointer[] = "version https://git-lfs";
  twi_file_header header = {0};
  if (!bytes) return REFUSE("the file is empty");
  memcpy(&header, start, (size_t)twi_min(bytes, sizeof header));
  if (memcmp(header.magic, magic, (size_t)twi_min(bytes, sizeof header.magic)) != 0) {
    return REFUSE("this is not a Twinops program%s",
                  !memcmp(&header, pointer, sizeof pointer - 1)
                      ? ", but a Git LFS pointer: run git lfs pull"
                  : header.magic[0] == 8  // the tag of a model's first field, ir_version
                      ? ". It looks like an ONNX model: use pkg.onnx.load or twinops-convert"
                      : "");
  }
  if (bytes < (int64_t)sizeof header)
    return REFUSE("the file is cut short: it has only %" PRId64 " bytes", bytes);
  if (header.version != VERSION) {
    return REFUSE("the file has format version %u, and this release reads version %d: it is %s",
                  header.version, VERSION, header.version ? "newer, or damaged" : "damaged");
  }
  if (header.file_bytes != (uint64_t)bytes) {
    return REFUSE(
        "the file is %s, or damaged: it has %" PRId64 " bytes, and its header says %" PRIu64,
        header.file_bytes > (uint64_t)bytes ? "cut short" : "too long", bytes, header.file_bytes);
  }
  if (bytes > TW_MAX_PROGRAM_BYTES)
    return REFUSE("the file is over the limit of %" PRId64 " bytes", (int64_t)TW_MAX_PROGRAM_BYTES);
  return TW_OK;
}

tw_status twi_check_file(const char *file, int64_t bytes) {
  TWI_TRY(check_header(file, bytes));
  if (((const twi_file_header *)file)->checksum ==
      checksum(file + CHECKED_FROM, bytes - CHECKED_FROM))
    return TW_OK;
  return REFUSE("the file is damaged: its checksum does not match");
}

static tw_status refuse_path(void) {
  return twi_error(TW_RUNTIME_ERROR, NULL, "cannot read the file: %s",
                   errno ? strerror(errno) : "it changed meanwhile");
}

static tw_status read_stream(FILE *stream, char **file, int64_t *bytes) {
  struct stat status;
  char start[sizeof(twi_file_header)];
  if (fstat(fileno(stream), &status)) return refuse_path();
  *bytes = status.st_size;
  const size_t head = (size_t)twi_min(*bytes, sizeof start), rest = (size_t)*bytes - head;
  errno = 0;
  if (fread(start, 1, head, stream) != head) return refuse_path();
  TWI_TRY(check_header(start, *bytes));
  if (!(*file = twi_allocate(*bytes, NULL, "the file"))) return TW_MEMORY_ERROR;
  memcpy(*file, start, head);
  return fread(*file + head, 1, rest, stream) == rest ? TW_OK : refuse_path();
}

tw_status twi_read_file(const char *path, char **file, int64_t *bytes) {
  *file = NULL;
  FILE *stream = fopen(path, "rbe");
  if (!stream) return refuse_path();
  const tw_status status = read_stream(stream, file, bytes);
  fclose(stream);
  return status;
}

tw_status tw_program_write(const tw_program *program, void *file, int64_t bytes) {
  if (!program || !file || bytes < program->file_bytes)
    return twi_error(TW_VALUE_ERROR, __func__, "it needs a program, and room for its file");
  char *start = memset(file, 0, (size_t)program->file_bytes);
  int64_t used = program->description_bytes;
  memcpy(start, program->description, (size_t)used);
  for (int64_t i = 0; i < program->constant_count; i++) {
    const twi_shared *constant = program->constants[i];
    memcpy(start + twi_pad_to_line(used), constant->key, (size_t)constant->key_bytes);
    used = twi_pad_to_line(used) + constant->key_bytes;
  }
  ((twi_file_header *)file)->checksum = checksum(start + CHECKED_FROM, used - CHECKED_FROM);
  return TW_OK;
}
