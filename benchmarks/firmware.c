/* An exported header, wired as its comment says, in a simulated plant. firmware.py builds and runs it.
 *
 * It reads frames of J references and M disturbances as doubles, where 1 is full scale, and writes the residuals.
 * The arithmetic is that of CMSIS-DSP's kernels for Cortex-M4: in float, or in fixed point if FIXED is 1.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "f.h"
#include "plant.h"

#if !FIXED
typedef float sample, total;
#define NAMED(name) name##_f32
#define ONE 1.0
#elif defined F_STAGES
typedef int32_t sample;
typedef int64_t total;
#define NAMED(name) name##_q31
#define ONE 2147483648.0
#else
typedef int16_t sample;
typedef int64_t total;
#define NAMED(name) name##_q15
#define ONE 32768.0
#endif

static sample saturated(double value) { return FIXED ? fmax(fmin(value, ONE - 1), -ONE) : value; }
static sample converted(double value) { return saturated(FIXED ? round(value * ONE) : value); }
static sample shifted(total value, int shift) { return saturated(FIXED ? floor(ldexp(value, shift)) : value); }

#ifdef F_STAGES
enum { INPUTS = 1 };
static sample state[F_STAGES][4];

static void filter(const sample *input, sample *drive) {
    sample x = *input;
    for (int stage = 0; stage < F_STAGES; stage++) {
        const sample *c = NAMED(f) + 5 * stage;
        sample *s = state[stage];
        total y = (total)c[0] * x;
        for (int i = 0; i < 4; i++) y += (total)c[i + 1] * s[i];
#if FIXED
        y >>= 31 - F_Q31_POST_SHIFT;
#endif
        s[1] = s[0], s[0] = x, s[3] = s[2], s[2] = x = (sample)y;
    }
    *drive = shifted(x, F_Q31_SHIFT);
}
#else
enum { INPUTS = F_REFERENCES };
static sample state[INPUTS * F_TAPS];

/* Each input's history is oldest first, and the coefficients are walked forward. */
static void fir(const void *coefficients, int outputs, int inputs, int taps, int shift, sample *history,
                const sample *in, sample *out) {
    const sample *c = coefficients;
    for (int j = 0; j < inputs; j++) {
        memmove(history + j * taps, history + j * taps + 1, (taps - 1) * sizeof *history);
        history[(j + 1) * taps - 1] = in[j];
    }
    for (int k = 0; k < outputs; k++) {
        total sum = 0;
        for (int j = 0; j < inputs; j++) {
            total path = 0;
            for (int i = 0; i < taps; i++) path += (total)*c++ * history[j * taps + i];
            sum += shifted(path, -15);
        }
        out[k] = shifted(sum, shift);
    }
}

static void filter(const sample *input, sample *drive) {
    fir(NAMED(f), K, INPUTS, F_TAPS, F_Q15_SHIFT, state, input, drive);
}
#endif

static int passes_its_test(void) {
    const sample *input = (const void *)NAMED(f_test_input), *output = (const void *)NAMED(f_test_output);
    double error = 0, energy = 0;
    for (int n = 0; n < F_TEST_SAMPLES; n++) {
        sample drive[K];
        filter(input + n * INPUTS, drive);
        for (int k = 0; k < K; k++, output++) error += pow(drive[k] - *output, 2), energy += pow(*output, 2);
    }
    memset(state, 0, sizeof state);
    return energy > 0 && error <= (FIXED ? 0 : 1e-6 * energy);
}

static double played[PATH_TAPS][K]; /* the newest first */

static double heard(const double (*path)[K]) {
    double sum = 0;
    for (int i = 0; i < PATH_TAPS; i++)
        for (int k = 0; k < K; k++) sum += path[i][k] * played[i][k];
    return sum;
}

int main(void) {
    double frame[J + M], *error = frame + J;
    sample input[INPUTS], drive[K], past[M] = {0}, echo[J] = {0};
    if (!passes_its_test()) return 1;
    for (long n = 0; fread(frame, sizeof frame, 1, stdin); n++) {
        int filled = 0;
        memmove(played[1], played[0], sizeof played - sizeof *played);
        memset(played[0], 0, sizeof *played);
#ifdef F_TONES
        for (; filled < 2 * F_TONES; filled++) {
            double phase = 2 * acos(-1) * f_frequencies[filled % F_TONES] / F_FS * (n + 1);
            input[filled] = converted(filled < F_TONES ? cos(phase) : sin(phase));
        }
#endif
        for (int j = 0; j < J * HEARS_REFERENCE; j++)
            input[filled++] = saturated(converted(frame[j] - heard(feedback[j])) - echo[j]);
        for (int m = 0; m < M * HEARS_ERROR; m++) input[filled++] = past[m];
        filter(input, drive);
        for (int k = 0; k < K; k++) {
#ifdef F_LIMIT
            drive[k] = converted(fmax(fmin(drive[k] / ONE, F_LIMIT), -F_LIMIT));
#endif
            played[0][k] = -drive[k] / ONE;
        }
        sample modelled[M] = {0};
#ifdef F_MODEL_TAPS
        static sample model_state[K * F_MODEL_TAPS];
        fir(NAMED(f_model), M, K, F_MODEL_TAPS, F_MODEL_Q15_SHIFT, model_state, drive, modelled);
#endif
#ifdef F_FEEDBACK_TAPS
        static sample feedback_state[K * F_FEEDBACK_TAPS];
        fir(NAMED(f_feedback), J, K, F_FEEDBACK_TAPS, F_FEEDBACK_Q15_SHIFT, feedback_state, drive, echo);
#endif
        for (int m = 0; m < M; m++) {
            error[m] += heard(secondary[m]);
            past[m] = saturated(converted(error[m]) + modelled[m]);
        }
        fwrite(error, sizeof *error, M, stdout);
    }
    return 0;
}
