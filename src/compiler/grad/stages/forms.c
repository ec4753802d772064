#include "compiler/grad/stages/forms.h"

#include <string.h>

int64_t hd_floor_quotient(int64_t dividend, int64_t divisor)
{
    return dividend / divisor - (dividend % divisor < 0);
}

int64_t hd_ceiling_quotient(int64_t dividend, int64_t divisor)
{
    return -hd_floor_quotient(-dividend, divisor);
}

hd_form hd_constant_form(int64_t constant)
{
    return (hd_form){.constant = constant};
}

hd_form hd_variable_form(int variable)
{
    hd_form form = {0};
    form.times[variable] = 1;
    return form;
}

hd_form hd_form_sum(hd_form a, int64_t factor, const hd_form *b)
{
    for (int v = 0; v < HD_MOST_VARIABLES; v++)
        a.times[v] += factor * b->times[v];
    a.constant += factor * b->constant;
    return a;
}

hd_form hd_substitute(const hd_form *form, const hd_form *values)
{
    hd_form result = hd_constant_form(form->constant);
    for (int v = 0; v < HD_MOST_VARIABLES; v++)
        if (form->times[v])
            result = hd_form_sum(result, form->times[v], &values[v]);
    return result;
}

bool hd_forms_are_equal(const hd_form *a, const hd_form *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

hd_variable_set hd_variables_in(const hd_form *form)
{
    hd_variable_set found = 0;
    for (int v = 0; v < HD_MOST_VARIABLES; v++)
        found |= (hd_variable_set)(form->times[v] != 0) << v;
    return found;
}

hd_range hd_form_range(const hd_form *form, const hd_box *box)
{
    hd_range range = {form->constant, form->constant};
    for (int v = 0; v < HD_MOST_VARIABLES; v++) {
        hd_wide times = form->times[v];
        range.low += times * (times < 0 ? box->high[v] : box->low[v]);
        range.high += times * (times < 0 ? box->low[v] : box->high[v]);
    }
    return range;
}

double hd_volume(const hd_box *box, hd_variable_set variables)
{
    double volume = 1;
    for (int v = 0; v < HD_MOST_VARIABLES; v++) {
        int64_t length = hd_length_along(box, v);
        volume *= length <= 0 ? 0 : variables >> v & 1 ? (double)length : 1;
    }
    return volume;
}

void hd_tighten(hd_box *box, hd_constraints constraints)
{
    for (int round = 0; round < 2; round++)
        HD_EACH (form, constraints) {
            int64_t slack = (int64_t)hd_form_range(&form, box).high;
            slack = slack < -1 ? -1 : slack;
            for (int v = 0; v < HD_MOST_VARIABLES; v++) {
                int64_t room = form.times[v] ? hd_floor_quotient(slack, hd_magnitude(form.times[v])) : 0;
                if (form.times[v] > 0 && box->high[v] - room > box->low[v])
                    box->low[v] = box->high[v] - room;
                else if (form.times[v] < 0 && box->low[v] + room < box->high[v])
                    box->high[v] = box->low[v] + room;
            }
        }
}

void hd_enclose(hd_box *box, const hd_box *other)
{
    for (int v = 0; v < HD_MOST_VARIABLES; v++) {
        box->low[v] = other->low[v] < box->low[v] ? other->low[v] : box->low[v];
        box->high[v] = other->high[v] > box->high[v] ? other->high[v] : box->high[v];
    }
}

bool hd_is_implied(const hd_form *form, const hd_box *box, hd_constraints constraints)
{
    bool implied = hd_form_range(form, box).low >= 0;
    for (int i = 0; !implied && i < constraints.count; i++) {
        hd_form excess = hd_form_sum(*form, -1, &constraints.at[i]);
        implied = hd_form_range(&excess, box).low >= 0;
    }
    return implied;
}

/* One place of the difference between two forms, which is read as a number in a mixed radix. */
typedef struct {
    int64_t weight, low, high;
    bool is_step; /* it is the difference in one of the variables that should agree */
} digit;

typedef struct {
    digit digits[2 * HD_MOST_VARIABLES]; /* by falling weight */
    int count;
    bool may_differ; /* in some variable that should agree */
} difference;

static void add_digit(difference *d, int64_t times, int64_t low, int64_t high, bool is_step)
{
    digit added = times < 0 ? (digit){-times, -high, -low, is_step} : (digit){times, low, high, is_step};
    int at = 0;
    while (at < d->count && d->digits[at].weight > added.weight)
        at++;
    digit *found = &d->digits[at];
    if (at < d->count && found->weight == added.weight) {
        d->may_differ |= is_step || found->is_step;
        found->low += added.low;
        found->high += added.high;
    } else if (times) {
        memmove(found + 1, found, (size_t)(d->count++ - at) * sizeof *found);
        *found = added;
    }
}

static hd_collision solve(difference *d, int64_t constant)
{
    int64_t low = constant, high = constant;
    for (int i = 0; i < d->count; i++) {
        low += d->digits[i].weight * d->digits[i].low;
        high += d->digits[i].weight * d->digits[i].high;
    }
    for (const digit *each = d->digits; each < d->digits + d->count; each++) {
        low -= each->weight * each->low;
        high -= each->weight * each->high;
        int64_t least = hd_ceiling_quotient(-high, each->weight),
                most = hd_floor_quotient(-low, each->weight);
        least = least > each->low ? least : each->low;
        most = most < each->high ? most : each->high;
        if (least > most)
            return HD_NEVER_MEET;
        d->may_differ |= each->is_step && (least || most);
        low += each->weight * least;
        high += each->weight * most;
    }
    return low > 0 || high < 0 ? HD_NEVER_MEET : d->may_differ ? HD_MAY_MEET : HD_MEET_IN_STEP;
}

hd_collision hd_find_collision(const hd_form *a, const hd_box *a_box, const hd_form *b, const hd_box *b_box,
                               hd_variable_set steps)
{
    difference d = {0};
    int64_t constant = a->constant - b->constant;
    for (int v = 0; v < HD_MOST_VARIABLES; v++) {
        int64_t least = a_box->low[v] - b_box->high[v], most = a_box->high[v] - b_box->low[v];
        bool is_step = steps >> v & 1 && (least || most);
        if (is_step && a->times[v] && a->times[v] == b->times[v]) {
            add_digit(&d, a->times[v], least, most, true);
        } else if (!is_step && least == most) {
            constant += a->times[v] * a_box->low[v] - b->times[v] * b_box->low[v];
        } else {
            d.may_differ |= is_step;
            add_digit(&d, a->times[v], a_box->low[v], a_box->high[v], false);
            add_digit(&d, -b->times[v], b_box->low[v], b_box->high[v], false);
        }
    }
    return solve(&d, constant);
}
