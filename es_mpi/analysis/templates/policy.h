/* A policy exported by es-mpi. It is C99 and C++, and needs no library.
 *
 *   float observation[${NAME}_OBSERVATIONS], action[${NAME}_ACTIONS];
 *   ${state_example}${name}_act(observation, ${state_passed}action);
 *
 * The observation is raw and flat. The action lies within its bounds, and a discrete one is a whole number.
 */
#ifndef ${NAME}_ES_MPI_H
#define ${NAME}_ES_MPI_H

#define ${NAME}_OBSERVATIONS $observations
#define ${NAME}_ACTIONS $actions
#define ${NAME}_STATE $state

/* The entries of the observation that are read, and then the units of each layer. */
static const int ${name}_widths[] = {$widths};
/* For each entry: its mean in two parts, and 1 / deviation. */
static const float ${name}_normalizer[] = {$normalizer};
/* For each unit: the weights from below, any from its own layer's state, and the bias. */
static const float ${name}_weights[] = {$weights};
/* For each action: its choices (0 if continuous), offset, scale, two bounds, and 2 if it is rounded. */
static const float ${name}_table[] = {$table};

static inline float ${name}_activate(float x)
{
    $activation
}

/* Returns 0 where an output of the network was not finite. The action is then made from 0 in its place. */
static inline int ${name}_act(const float *observation, ${state_argument}float *action)
{
    const int last = $layers;
    const float *weight = ${name}_weights;
    float x[$widest] = {0}, y[$widest] = {0};
    int all_finite = 1;

    for (int i = 0; i < ${name}_widths[0]; i++) {
        const float *entry = ${name}_normalizer + 3 * i;
        x[i] = (observation[i] - entry[0] - entry[1]) * entry[2];
    }
    for (int layer = 1; layer <= last; layer++) {
        const int below = ${name}_widths[layer - 1], width = ${name}_widths[layer];
        for (int j = 0; j < width; j++) {
            float sum = 0;
            for (int i = 0; i < below; i++) sum += x[i] * *weight++;
#if ${NAME}_STATE
            for (int i = 0; layer < last && i < width; i++) sum += state[i] * *weight++;
#endif
            y[j] = sum + *weight++;
        }
        for (int j = 0; j < width; j++) {
            x[j] = layer < last ? ${name}_activate(y[j]) : y[j];
#if ${NAME}_STATE
            if (layer < last) *state++ = x[j];
#endif
        }
    }
    for (int j = 0; j < ${name}_widths[last]; j++) {
        if (!(x[j] >= -3.4e38f && x[j] <= 3.4e38f)) {
            x[j] = 0;
            all_finite = 0;
        }
    }
    for (int i = 0, first = 0; i < ${NAME}_ACTIONS; i++) {
        const float *row = ${name}_table + 6 * i;
        const int choices = (int)row[0];
        int best = 0;
        for (int j = 1; j < choices; j++)
            if (x[first + j] > x[first + best]) best = j;
        float value = row[1] + row[2] * (choices ? (float)best : x[first]);
        value = value < row[3] ? row[3] : value > row[4] ? row[4] : value;
        if (row[5] > 1 && value > -8388608.f && value < 8388608.f) {
            /* Adding 2^23 rounds to a whole number, and a half to an even one. */
            const float shift = value < 0 ? -8388608.f : 8388608.f;
            volatile float shifted = value + shift;
            value = shifted - shift;
        }
        action[i] = value;
        first += choices ? choices : 1;
    }
    return all_finite;
}

#endif
