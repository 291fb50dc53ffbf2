// bitgist's window features in C, for a window of a multiple of 32 samples and 4 to 6 channels.

#define WORDS (WINDOW / 32)
#define LAG (WINDOW / 16)
_Static_assert(WINDOW % 32 == 0 && LAG < 32 && CHANNELS > 3 && CHANNELS <= 6, "another shape");

static inline int magnitude(int value) {
    return value < 0 ? -value : value;
}

static int ilog(uint32_t value) {
    if (!value) {
        return 0;
    }
    int top = 31;
    #pragma GCC unroll 5
    for (int step = 16; step; step >>= 1) {
        if (!(value >> (32 - step))) {
            value <<= step;
            top -= step;
        }
    }
    return 16 * top + (value >> 27 & 15);
}

static int differing(const uint32_t *one, const uint32_t *other) {
    uint32_t bytes = 0;
    for (int word = 0; word < WORDS; word++) {
        uint32_t bits = one[word] ^ other[word];
        bits -= bits >> 1 & 0x55555555;
        bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
        bytes += (bits + (bits >> 4)) & 0x0F0F0F0F;
    }
    bytes = (bytes & 0x00FF00FF) + (bytes >> 8 & 0x00FF00FF);
    return (bytes + (bytes >> 16)) & 0xFFFF;
}

// The mask as it was `delay` samples before. The first sample is the top bit of word 0.
static void delayed(const uint32_t *mask, int delay, uint32_t *out) {
    out[0] = mask[0] >> delay;
    for (int word = 1; word < WORDS; word++) {
        out[word] = mask[word] >> delay | mask[word - 1] << (32 - delay);
    }
}

__attribute__((noinline))
static int16_t *summarise(const int *x, int mean, uint32_t *high, int16_t *out) {
    int above = 0, running = 0, top = 0, bottom = 0;
    for (int word = 0; word < WORDS; word++) {
        uint32_t bits = 0;
        #pragma GCC unroll 8
        for (int bit = 0; bit < 32; bit++) {
            int deviation = *x++ - mean;
            running += deviation;
            bits <<= 1;
            if (deviation > 0) {
                bits++;
                above += deviation;
                top = running > top ? running : top;
            } else {
                bottom = running < bottom ? running : bottom;
            }
        }
        high[word] = bits;
    }
    uint32_t other[WORDS] = {0};
    *out++ = ilog(2 * above - running);
    *out++ = differing(high, other);
    delayed(high, 1, other);
    *out++ = differing(high, other) - (high[0] >> 31);
    *out++ = ilog(top);
    *out++ = ilog(-bottom);
    return out;
}

__attribute__((noinline))
static int16_t *octaves(int *x, int16_t *out) {
    int rises = 0;
    for (int length = WINDOW; length >= 4; length /= 2) {
        if (length == WINDOW / 4) {
            for (int i = 1; i < length; i++) {
                rises += x[i] > x[i - 1];
            }
        }
        int total = 0, last = x[1], slope = x[1] - x[0];
        int *half = x;
        *half++ = (x[0] + x[1]) >> 1;
        for (const int *at = x + 2; at < x + length - 1; at += 2) {
            int step = at[0] - last;
            total += magnitude(step - slope);
            last = at[1];
            slope = last - at[0];
            total += magnitude(slope - step);
            *half++ = (at[0] + last) >> 1;
        }
        *out++ = ilog(total + (length & 1 ? magnitude(x[length - 1] - last - slope) : 0));
    }
    *out++ = rises;
    return out;
}

static void extract(const int16_t *samples, int16_t *out) {
    uint32_t now[CHANNELS][WORDS], before[CHANNELS][WORDS];
    for (int channel = 0; channel < CHANNELS; channel++) {
        int x[WINDOW], sum = 0, least = INT16_MAX, most = INT16_MIN;
        #pragma GCC unroll 8
        for (int time = 0; time < WINDOW; time++) {
            int value = x[time] = samples[time * CHANNELS + channel];
            sum += value;
            least = value < least ? value : least;
            most = value > most ? value : most;
        }
        int mean = (uint32_t)(sum + 32768 * WINDOW) / WINDOW - 32768;
        *out++ = mean;
        *out++ = least;
        *out++ = most;
        out = octaves(x, summarise(x, mean, now[channel], out));
        delayed(now[channel], LAG, before[channel]);
        now[channel][0] &= UINT32_MAX >> LAG;
    }
    for (int a = 0; a < CHANNELS; a++) {
        for (int b = a + 1; b < CHANNELS; b++) {
            *out++ = differing(now[a], now[b]);
            *out++ = differing(now[a], before[b]) - differing(now[b], before[a]);
        }
    }
}
