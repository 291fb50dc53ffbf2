// An int8 perceptron, in integers throughout. model.h holds its sizes and numbers.

typedef struct {
    int32_t gain, offset, shift;
} scaling_t;

#include "model.h"

static inline int32_t scaled(int32_t value, const scaling_t *scaling) {
    return (value * scaling->gain + scaling->offset) >> scaling->shift;
}

static inline int32_t held(int32_t value, int32_t least) {
    return value < least ? least : value > 127 ? 127 : value;
}

static inline int32_t dot(const int8_t *weights, const int32_t *levels, int count) {
    int32_t sum = 0;
    #pragma GCC unroll 16
    for (int i = 0; i < count; i++) {
        sum += weights[i] * levels[i];
    }
    return sum;
}

static int predict(const feature_t *features) {
    int32_t levels[INPUTS], hidden[HIDDEN], most = INT32_MIN;
    #if POOLED_SIDE
    for (int row = 0; row < POOLED_SIDE; row++) {
        const feature_t *at = features + 4 * POOLED_SIDE * row;
        for (int column = 0; column < POOLED_SIDE; column++, at += 2) {
            int32_t block = at[0] + at[1] + at[2 * POOLED_SIDE] + at[2 * POOLED_SIDE + 1];
            levels[row * POOLED_SIDE + column] = held(scaled(block, input_scaling), -127);
        }
    }
    #else
    for (int i = 0; i < INPUTS; i++) {
        levels[i] = held(scaled(features[i], input_scaling + i), -127);
    }
    #endif
    for (int unit = 0; unit < HIDDEN; unit++) {
        int32_t sum = dot(hidden_weights + unit * INPUTS, levels, INPUTS);
        hidden[unit] = held(scaled(sum, hidden_scaling + unit), 0);
    }
    int best = 0;
    for (int label = 0; label < CLASSES; label++) {
        int32_t sum = dot(output_weights + label * HIDDEN, hidden, HIDDEN);
        int32_t score = scaled(sum, output_scaling + label);
        if (score > most) {
            most = score;
            best = label;
        }
    }
    return best;
}
