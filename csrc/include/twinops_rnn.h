/* Declarations that join twinops.h once they settle. */

/* ---- Fully connected ------------------------------------------------------------------------- */

typedef struct tw_fully_connected_params {
  uint32_t size;
  int32_t flatten;    /* default 1: all axes of x but the first are features; else only the last */
  int64_t num_hidden; /* if not TW_NO_INT, it must be the rows of `weight` */
  int32_t no_bias;    /* if not TW_NO_CHOICE, it must agree with `bias` */
  int32_t reserved;
} tw_fully_connected_params;

void tw_fully_connected_params_init(tw_fully_connected_params *params, size_t size);
/* x times the transpose of `weight`, plus `bias` unless that is NULL. */
tw_status tw_fully_connected(const tw_fully_connected_params *params, const tw_tensor *x,
                             const tw_tensor *weight, const tw_tensor *bias, const tw_tensor *out,
                             const tw_context *context);
/* A NULL `output_grad` means zeros, and a NULL gradient is not computed. */
tw_status tw_fully_connected_backward(const tw_fully_connected_params *params, const tw_tensor *x,
                                      const tw_tensor *weight, const tw_tensor *bias,
                                      const tw_tensor *output_grad, const tw_tensor *x_grad,
                                      const tw_tensor *weight_grad, const tw_tensor *bias_grad,
                                      const tw_context *context);

/* ---- Recurrent layers ------------------------------------------------------------------------ */

enum { TW_RNN_RELU = 0, TW_RNN_TANH = 1, TW_RNN_LSTM = 2, TW_RNN_GRU = 3 };

/* `mode`, `state_size` and `num_layers` have no default. docs/rnn.md gives shapes and formulas. */
typedef struct tw_rnn_params {
  uint32_t size;
  int32_t mode;
  int64_t state_size;
  int64_t num_layers;
  int64_t projection_size;
  double p; /* dropout between layers, when context->training is set */
  tw_scalar lstm_state_clip_min;
  tw_scalar lstm_state_clip_max;
  int32_t lstm_state_clip_nan;
  int32_t bidirectional;
  int32_t state_outputs;
  int32_t use_sequence_length; /* if not TW_NO_CHOICE, it must agree with `sequence_length` */
} tw_rnn_params;

void tw_rnn_params_init(tw_rnn_params *params, size_t size);
/* A NULL `state` or `state_cell` means zeros, and NULL lengths mean whole sequences. `final_state`
 * is NULL without params->state_outputs, and `final_cell` also in every mode but TW_RNN_LSTM. They
 * may be the initial ones. */
tw_status tw_rnn(const tw_rnn_params *params, const tw_tensor *data, const tw_tensor *parameters,
                 const tw_tensor *state, const tw_tensor *state_cell,
                 const tw_tensor *sequence_length, const tw_tensor *out,
                 const tw_tensor *final_state, const tw_tensor *final_cell,
                 const tw_context *context);
/* The same, and it fills `record` for tw_rnn_backward. The record is the last output that tw_infer
 * describes for "_record_rnn". Its contents may change between versions. */
tw_status tw_rnn_record(const tw_rnn_params *params, const tw_tensor *data,
                        const tw_tensor *parameters, const tw_tensor *state,
                        const tw_tensor *state_cell, const tw_tensor *sequence_length,
                        const tw_tensor *out, const tw_tensor *final_state,
                        const tw_tensor *final_cell, const tw_tensor *record,
                        const tw_context *context);
/* It takes the recorded run's arguments, and with dropout its training flag, seed and offset. Of
 * the gradients, a NULL input means zeros and a NULL output is not computed. */
tw_status tw_rnn_backward(const tw_rnn_params *params, const tw_tensor *data,
                          const tw_tensor *parameters, const tw_tensor *state,
                          const tw_tensor *state_cell, const tw_tensor *sequence_length,
                          const tw_tensor *record, const tw_tensor *output_grad,
                          const tw_tensor *final_state_grad, const tw_tensor *final_cell_grad,
                          const tw_tensor *data_grad, const tw_tensor *parameters_grad,
                          const tw_tensor *state_grad, const tw_tensor *state_cell_grad,
                          const tw_context *context);

/* The length of `parameters`, for data with `input_size` features. */
tw_status tw_rnn_parameter_count(const tw_rnn_params *params, int64_t input_size, int64_t *count);

enum { /* the parts of `parameters` that each direction of each layer has */
       TW_RNN_INPUT_WEIGHTS = 0,
       TW_RNN_STATE_WEIGHTS = 1,
       TW_RNN_PROJECTION = 2, /* no rows without params->projection_size */
       TW_RNN_INPUT_BIAS = 3,
       TW_RNN_STATE_BIAS = 4
};

/* A row-major matrix inside `parameters`, in elements. A bias has one column. */
typedef struct tw_rnn_part {
  int64_t offset;
  int64_t rows;
  int64_t columns;
} tw_rnn_part;

/* `direction` is 0 for forward and 1 for reverse. */
tw_status tw_rnn_find_part(const tw_rnn_params *params, int64_t input_size, int64_t layer,
                           int32_t direction, int32_t which, tw_rnn_part *part);
