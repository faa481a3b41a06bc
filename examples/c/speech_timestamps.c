// Prints when someone speaks in a 16 kHz WAV file, as examples/speech_timestamps.py does. Its loop
// allocates nothing. docs/onnx.md says how to get Silero VAD and convert it.
// Usage: speech_timestamps silero.tw sound.wav
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <twinops.h>

enum { RATE = 16000, FRAME = 512, CONTEXT = 64, NONE = -1 };
enum { SHORTEST_SPEECH = RATE / 4, SHORTEST_PAUSE = RATE / 10, MARGIN = RATE * 30 / 1000 };
// The probabilities at which speech starts, and below which it pauses.
static const double SPEECH = 0.5, SILENCE = 0.35;

static void require(int condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(tw_status status) { require(status == TW_OK, tw_error_message()); }

enum { WAV_INTEGERS = 1, WAV_FLOATS = 3, WAV_EXTENSIBLE = 0xfffe };

typedef struct wav {
  FILE *file;
  uint32_t format, channels, rate, sample_bytes, bytes_left;
} wav;

static uint32_t little_endian(const unsigned char *bytes, uint32_t count) {
  uint32_t value = 0;
  while (count--) value = value << 8 | bytes[count];
  return value;
}

// Leaves the file at its first sample.
static wav open_wav(const char *path) {
  wav sound = {fopen(path, "rb"), 0, 0, 0, 0, 0};
  unsigned char head[12], format[26] = {0};
  if (!sound.file) perror(path);
  require(sound.file && fread(head, 12, 1, sound.file) && !memcmp(head, "RIFF", 4) &&
              !memcmp(head + 8, "WAVE", 4),
          "the sound must be a WAV file");
  for (;;) {
    require(fread(head, 8, 1, sound.file) == 1, "the WAV file ends before its samples");
    const uint32_t size = sound.bytes_left = little_endian(head + 4, 4);
    if (!memcmp(head, "data", 4)) break;
    const size_t wanted = memcmp(head, "fmt ", 4) ? 0 : size < sizeof format ? size : sizeof format;
    // A chunk is padded to an even size.
    for (uint64_t i = fread(format, 1, wanted, sound.file); i < (uint64_t)size + size % 2; i++)
      require(getc(sound.file) != EOF, "the WAV file ends before its samples");
  }
  sound.format = little_endian(format, 2);
  if (sound.format == WAV_EXTENSIBLE) sound.format = little_endian(format + 24, 2);
  sound.channels = little_endian(format + 2, 2);
  sound.rate = little_endian(format + 4, 4);
  sound.sample_bytes = (little_endian(format + 14, 2) + 7) / 8;
  const uint32_t fewest = sound.format == WAV_INTEGERS ? 2 : sound.format == WAV_FLOATS ? 4 : 5;
  require(sound.channels && sound.sample_bytes >= fewest && sound.sample_bytes <= 4,
          "the samples must be integers of 16 to 32 bits, or floats of 32");
  require(sound.rate == RATE,
          "the rate must be 16000 Hz: try `ffmpeg -i in.wav -ar 16000 out.wav`");
  return sound;
}

// The mean of the channels. Returns 0 at the end.
static int read_sample(wav *sound, float *mean) {
  float sum = 0;
  for (uint32_t channel = 0; channel < sound->channels; channel++) {
    unsigned char bytes[4] = {0};  // filled from the top, so that integers of any size scale alike
    const uint32_t size = sound->sample_bytes;
    if (sound->bytes_left < size || !fread(bytes + 4 - size, size, 1, sound->file)) return 0;
    sound->bytes_left -= size;
    const uint32_t bits = little_endian(bytes, 4);
    float sample = (float)(int32_t)bits / 2147483648.0f;
    if (sound->format == WAV_FLOATS) memcpy(&sample, &bits, sizeof sample);
    sum += sample;
  }
  require(isfinite(sum), "the sound has samples that are NaN or infinite");
  *mean = sum / (float)sound->channels;
  return 1;
}

// The model hears each frame after the last samples of the one before. Returns how many are new.
static int read_frame(wav *sound, float *window) {
  memcpy(window, window + FRAME, CONTEXT * sizeof *window);
  memset(window + CONTEXT, 0, FRAME * sizeof *window);
  int count = 0;
  while (count < FRAME && read_sample(sound, &window[CONTEXT + count])) count++;
  return count;
}

static void print_stretch(int64_t start, int64_t end) {
  printf("%.3f %.3f\n", (double)(start > MARGIN ? start - MARGIN : 0) / RATE, (double)end / RATE);
}

int main(int argc, char **argv) {
  require(argc == 3, "usage: speech_timestamps silero.tw sound.wav");
  wav sound = open_wav(argv[2]);
  tw_program *model;
  check(tw_program_load(argv[1], 0, &model));

  static float window[CONTEXT + FRAME], state[2 * 128], probability;
  const int64_t window_shape[] = {1, CONTEXT + FRAME}, state_shape[] = {2, 1, 128}, one[] = {1, 1};
  const tw_tensor inputs[] = {tw_cpu_tensor(window, TW_FLOAT32, 2, window_shape),
                              tw_cpu_tensor(state, TW_FLOAT32, 3, state_shape)};
  const tw_tensor outputs[] = {tw_cpu_tensor(&probability, TW_FLOAT32, 2, one), inputs[1]};
  tw_context context;
  tw_context_init(&context, sizeof context);
  context.workspace_bytes = tw_program_number(model, TW_PROGRAM_WORKSPACE_BYTES);
  context.workspace = malloc((size_t)context.workspace_bytes);

  int64_t now = 0, start = NONE, pause = NONE;
  for (int count; (count = read_frame(&sound, window)) > 0; now += count) {
    check(tw_program_run(model, inputs, 2, outputs, 2, &context));
    if (probability >= SPEECH) {
      if (start == NONE) start = now;
      pause = NONE;
    } else if (probability < SILENCE && start != NONE) {
      if (pause == NONE) pause = now;
      if (now - pause < SHORTEST_PAUSE) continue;
      if (pause - start > SHORTEST_SPEECH) print_stretch(start, pause + MARGIN);
      start = pause = NONE;
    }
  }
  if (start != NONE && now - start > SHORTEST_SPEECH) print_stretch(start, now);

  free(context.workspace);
  tw_program_free(model);
  fclose(sound.file);
  return 0;
}
