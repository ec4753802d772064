/* The sorts' operands: checks them, and stands scratch memory in for any that a method cannot use as it is.
 */
#include "loops/algorithms/sort.h"

extern const char hd_prelude_sort_gather[];

/* The roles. A sort has either the offsets or the comparison, or neither. */
enum { KEYS, KEYS_OUT, VALUES, VALUES_OUT, STARTS, ENDS, RAW_ROLES, LESS = STARTS };
/* The options, and the bits of the first, as heddle/_sorting.py passes them. */
enum { FLAGS, FIRST_BIT, END_BIT };
enum { DESCENDING = 1, NAN_LAST = 2, MAY_OVERWRITE = 4, TO_THE_LAST_BIT = 8 };

enum { LARGEST_VALUE = 16, MOST_VALUE_UNITS = 4 };

typedef struct {
    hd_sort sort;
    hd_run *run;
    hd_error *err;
    /* The part of each raw array that is used, and the memory that is used for it. */
    hd_view given[RAW_ROLES], used[RAW_ROLES];
} sorter;

uint64_t hd_sort_variant(const hd_sort *sort)
{
    const int bytes[] = {sort->key.kind,   sort->key.kind ? sort->key.size : 0,
                         sort->descending, sort->descending && sort->nan_last,
                         sort->value_size, sort->value_unit};
    uint64_t variant = 0;
    for (int i = 0; i < HD_COUNT(bytes); i++)
        variant |= (uint64_t)bytes[i] << 8 * i;
    return variant;
}

static int64_t address_of(const hd_view *view)
{
    return (int64_t)(uintptr_t)view->data;
}

static hd_status allocate_items(const hd_sort *sort, int64_t size, int64_t *address, hd_error *err)
{
    if (size && sort->count > INT64_MAX / 2 / size)
        return hd_fail(err, HD_ERR_MEMORY, "%lld items are too many to sort", (long long)sort->count);
    return *address ? HD_OK : hd_run_scratch(sort->run, sort->count * size, false, address, err);
}

hd_status hd_sort_allocate(const hd_sort *sort, hd_pairs *pairs, hd_error *err)
{
    HD_TRY(allocate_items(sort, sort->key.size, &pairs->keys, err));
    return allocate_items(sort, sort->value_size, &pairs->values, err);
}

static const char *name_of(const sorter *s, int role)
{
    return s->run->typed->algorithm->roles[role].name;
}

static bool has(const sorter *s, int role)
{
    return s->run->views[role] != NULL;
}

static bool is_integer(hd_element element)
{
    return element.kind == 'i' || element.kind == 'u';
}

static hd_status check_keys(sorter *s)
{
    hd_element key = s->run->elements[KEYS];
    if (!key.kind || key.kind == 'c' || key.size > 8)
        return hd_fail(s->err, HD_ERR_TYPING,
                       "the keys must be integers, floats, booleans or times, in the native byte order\n"
                       "  hint: a merge sort takes any keys, with a comparison");
    s->sort.key = (hd_element){(char)(key.kind == 'b' ? 'u' : key.kind == 'M' ? 'm' : key.kind), key.size};
    return HD_OK;
}

static hd_status check_values(const sorter *s)
{
    hd_element index = s->run->elements[VALUES_OUT];
    int64_t longest = s->sort.row_length ? s->sort.row_length : s->sort.count;
    if (has(s, VALUES) && !has(s, VALUES_OUT))
        return hd_fail(s->err, HD_ERR_VALUE, "there are values, but no output for them");
    if (has(s, VALUES) || !has(s, VALUES_OUT))
        return HD_OK;
    if (!is_integer(index))
        return hd_fail(s->err, HD_ERR_TYPING, "with no values, %s gets indices, so it must hold integers",
                       name_of(s, VALUES_OUT));
    if (index.size < 8 && longest > 1LL << (8 * index.size - (index.kind == 'i')))
        return hd_fail(s->err, HD_ERR_VALUE, "%s cannot hold the indices of %lld items",
                       name_of(s, VALUES_OUT), (long long)longest);
    return HD_OK;
}

/* An array that has several axes and also gaps stays whole. */
static hd_status cut(sorter *s, int role, int64_t count)
{
    hd_view *view = &s->given[role];
    *view = *s->run->views[role];
    ptrdiff_t length = hd_view_count(view);
    if (length < count)
        return hd_fail(s->err, HD_ERR_VALUE, "%s has %td item%s, but needs %lld", name_of(s, role), length,
                       length == 1 ? "" : "s", (long long)count);
    if (hd_view_is_contiguous(view, HD_ORDER_C))
        *view = (hd_view){view->memory, view->data, view->item_size, 1, {length}, {view->item_size}};
    if (view->ndim == 1)
        view->shape[0] = count;
    if ((role == KEYS_OUT || role == VALUES_OUT) && hd_view_repeats_elements(view))
        return hd_fail(s->err, HD_ERR_VALUE, "the items of %s share memory", name_of(s, role));
    s->used[role] = *view;
    return HD_OK;
}

static bool is_same(const hd_view *a, const hd_view *b)
{
    return a->ndim == 1 && b->ndim == 1 && a->item_size == b->item_size && hd_views_coincide(a, b);
}

static bool share_memory(const sorter *s, int a, int b)
{
    return has(s, a) && has(s, b) && hd_views_share_elements(&s->given[a], &s->given[b]);
}

/* Whether the raw array shares memory with one of the functors' arrays, and one of the two is written. */
static bool meets_functors(const sorter *s, int role)
{
    bool met = false;
    for (int k = 0; k < s->run->typed->arrays.count; k++)
        met |= (role == VALUES_OUT || hd_use_of(s->run->typed, k)->written) &&
               hd_views_share_elements(&s->given[role], &s->run->arrays[k]);
    return met;
}

/* Keys may be their own values, as long as both outputs then get the same. */
static hd_status check_outputs(const sorter *s)
{
    bool twins = has(s, VALUES) && is_same(&s->given[KEYS], &s->given[VALUES]) &&
                 is_same(&s->given[KEYS_OUT], &s->given[VALUES_OUT]);
    bool shared = share_memory(s, KEYS_OUT, VALUES_OUT) && !twins;
    for (int k = 0; has(s, VALUES_OUT) && k < s->run->typed->arrays.count; k++)
        shared |= s->run->typed->arrays.at[k].role == KEYS_OUT &&
                  hd_view_count(&s->run->arrays[k]) == s->sort.count &&
                  hd_use_of(s->run->typed, k)->written &&
                  hd_views_share_elements(&s->given[VALUES_OUT], &s->run->arrays[k]);
    return shared ? hd_fail(s->err, HD_ERR_VALUE, "the outputs for the keys and for the values share memory")
                  : HD_OK;
}

static hd_status copy(const sorter *s, const hd_view *to, const hd_view *from)
{
    return s->run->only_compiles ? HD_OK : hd_view_copy(s->run->stream, to, from, s->err);
}

/* Stands scratch memory in for the role's array. */
static hd_status stage(sorter *s, int role, bool filled)
{
    hd_view *staged = &s->used[role];
    hd_view_pack(staged, HD_ORDER_C);
    int64_t address;
    HD_TRY(hd_run_scratch(s->run, hd_view_span(staged).size, false, &address, s->err));
    staged->memory = address ? s->run->scratch[s->run->scratch_count - 1] : NULL;
    staged->data = address ? hd_memory_address(staged->memory) : NULL;
    return filled ? copy(s, staged, &s->given[role]) : HD_OK;
}

static bool is_staged(const sorter *s, int role)
{
    return s->used[role].data != s->given[role].data;
}

/* An output whose items are not all written starts as a copy. */
static hd_status stage_output(sorter *s, int role)
{
    return stage(s, role, !s->sort.row_length || hd_view_count(&s->given[role]) > s->sort.count);
}

static bool is_usable(const sorter *s, int role)
{
    const hd_view *view = &s->given[role];
    bool is_number = role == VALUES_OUT ? !has(s, VALUES) : role != VALUES;
    if (!hd_view_is_contiguous(view, HD_ORDER_C) || (is_number && address_of(view) % view->item_size) ||
        meets_functors(s, role))
        return false;
    if (role == KEYS_OUT || role == VALUES_OUT)
        return role == KEYS_OUT || !share_memory(s, KEYS_OUT, VALUES_OUT);
    for (int output = KEYS_OUT; output <= VALUES_OUT; output += VALUES_OUT - KEYS_OUT)
        if (share_memory(s, role, output) && !(output == role + 1 && is_same(view, &s->given[output])))
            return false;
    return true;
}

static hd_status read_operands(sorter *s)
{
    for (int role = 0; role < RAW_ROLES; role++)
        if (has(s, role))
            HD_TRY(cut(s, role, role < STARTS ? s->sort.count : s->sort.segments));
    HD_TRY(check_values(s));
    return s->sort.count ? check_outputs(s) : HD_OK;
}

static hd_status stage_operands(sorter *s)
{
    for (int role = 0; role < RAW_ROLES; role++)
        if (has(s, role) && !is_usable(s, role))
            HD_TRY(role == KEYS_OUT || role == VALUES_OUT ? stage_output(s, role) : stage(s, role, true));
    return HD_OK;
}

/* The largest power of two, up to 16, that divides the address of every value. */
static int find_value_unit(const sorter *s)
{
    int64_t bits = address_of(&s->used[VALUES]) | address_of(&s->used[VALUES_OUT]) |
                   s->used[VALUES_OUT].item_size | LARGEST_VALUE;
    return (int)(bits & -bits);
}

/* A large value would be slow to move in every pass. So its index is moved, and the value only at the end. */
static bool moves_indices(const sorter *s)
{
    ptrdiff_t size = s->used[VALUES].item_size;
    return size > LARGEST_VALUE || size / find_value_unit(s) > MOST_VALUE_UNITS;
}

static hd_status use_indices(sorter *s)
{
    hd_sort *sort = &s->sort;
    if (s->used[VALUES].data == s->used[VALUES_OUT].data)
        HD_TRY(stage(s, VALUES, true));
    sort->value_size = sort->value_unit = sort->count < UINT32_MAX ? 4 : 8;
    sort->whole_indices = true;
    sort->from.values = 0;
    return hd_run_scratch(s->run, sort->count * sort->value_size, !sort->row_length, &sort->to.values,
                          s->err);
}

static hd_status gather_values(const sorter *s)
{
    enum { THREADS = 256, GPU_TILE = 4 * THREADS, CPU_TILE = 1 << 14 };
    const hd_sort *sort = &s->sort;
    int unit = find_value_unit(s), tile = s->run->gpu ? GPU_TILE : CPU_TILE;
    int64_t units = s->used[VALUES].item_size / unit;
    hd_walk_kind kind = {"sort_gather",      {hd_prelude_sort_gather},
                         .threads = THREADS, .lanes = (int)units,
                         .rounds = tile,     .variant = (uint64_t)(unit | sort->value_size << 8)};
    int64_t words[HD_WALK_WORDS] = {address_of(&s->used[VALUES_OUT]), address_of(&s->used[VALUES]),
                                    sort->to.values};
    return hd_run_launch(s->run, &kind, hd_count_pieces(sort->count * units, tile, 0, INT64_MAX), words,
                         s->err);
}

static hd_status lay_out(sorter *s)
{
    hd_sort *sort = &s->sort;
    HD_TRY(stage_operands(s));
    sort->from = (hd_pairs){address_of(&s->used[KEYS]), address_of(&s->used[VALUES])};
    sort->to = (hd_pairs){address_of(&s->used[KEYS_OUT]), address_of(&s->used[VALUES_OUT])};
    for (int side = 0; side < 2 && has(s, ENDS); side++)
        sort->offsets[side] =
            (hd_offsets){address_of(&s->used[STARTS + side]), s->used[STARTS + side].item_size,
                         s->run->elements[STARTS + side].kind == 'i'};
    if (moves_indices(s)) {
        HD_TRY(use_indices(s));
    } else if (s->used[VALUES_OUT].item_size) {
        sort->value_size = (int)s->used[VALUES_OUT].item_size;
        sort->value_unit = find_value_unit(s);
    }
    return sort->key.kind ? hd_sort_allocate(sort, &sort->to, s->err) : HD_OK;
}

static hd_status finish(const sorter *s)
{
    if (s->sort.whole_indices)
        HD_TRY(gather_values(s));
    for (int role = KEYS_OUT; role <= VALUES_OUT; role += VALUES_OUT - KEYS_OUT)
        if (is_staged(s, role))
            HD_TRY(copy(s, &s->given[role], &s->used[role]));
    return HD_OK;
}

/* The run's second count is the length of a row, or 0 for a single one. */
static hd_status start(sorter *s, hd_run *run, hd_error *err)
{
    int64_t flags = run->options[FLAGS], row_length = run->other_count ? run->other_count : run->count;
    *s = (sorter){{run, .descending = flags & DESCENDING, .nan_last = flags & NAN_LAST, .count = run->count,
                   .segments = row_length ? run->count / row_length : 0, .row_length = row_length},
                  .run = run,
                  err};
    return has(s, KEYS) ? check_keys(s) : HD_OK;
}

/* Whether the arrays are used as they were given, and are four different ones, or two. */
static bool are_double_buffers(const sorter *s)
{
    const hd_sort *sort = &s->sort;
    bool staged = false;
    for (int role = KEYS; role <= VALUES_OUT; role++)
        staged |= is_staged(s, role);
    return s->run->options[FLAGS] & MAY_OVERWRITE && !staged && !sort->whole_indices && has(s, KEYS_OUT) &&
           has(s, VALUES) == has(s, VALUES_OUT) && !share_memory(s, KEYS, VALUES) &&
           sort->from.keys != sort->to.keys && (!has(s, VALUES) || sort->from.values != sort->to.values);
}

/* A pass cannot write to what it reads, and the first of an odd number writes to the output. */
static hd_status make_way_for_passes(sorter *s, int passes)
{
    hd_sort *sort = &s->sort;
    if (are_double_buffers(s)) {
        sort->spare = passes % 2 ? sort->from : sort->to;
        sort->to = passes % 2 ? sort->to : sort->from;
        s->run->answer = passes % 2 == 0;
        return HD_OK;
    }
    int64_t *from[] = {&sort->from.keys, &sort->from.values},
            *spare[] = {&sort->spare.keys, &sort->spare.values};
    const int64_t to[] = {sort->to.keys, sort->to.values};
    for (int i = 0; i < HD_COUNT(to) && passes % 2; i++)
        if (*from[i] && *from[i] == to[i]) {
            HD_TRY(stage(s, i ? VALUES : KEYS, true));
            *from[i] = *spare[i] = address_of(&s->used[i ? VALUES : KEYS]);
        }
    return HD_OK;
}

/* Each row costs the radix sort several launches, while a merge's cost grows with the length's logarithm. */
static bool prefers_radix(const hd_sort *sort)
{
    enum { LONG_ROW_ON_GPU = 1 << 21, LONG_ROW_ON_CPU = 1 << 16 };
    return sort->segments == 1 ? sort->row_length > hd_merge_tile(sort)
                               : sort->row_length >= (sort->run->gpu ? LONG_ROW_ON_GPU : LONG_ROW_ON_CPU);
}

static hd_status radix_sort(hd_run *run, hd_error *err)
{
    sorter s;
    HD_TRY(start(&s, run, err));
    int64_t bits = (int64_t)8 * s.sort.key.size, first = run->options[FIRST_BIT];
    int64_t end = run->options[FLAGS] & TO_THE_LAST_BIT ? bits : run->options[END_BIT];
    if (first < 0 || first > end || end > bits)
        return hd_fail(err, HD_ERR_VALUE, "cannot sort by the bits %lld to %lld of keys that have %lld",
                       (long long)first, (long long)end, (long long)bits);
    HD_TRY(read_operands(&s));
    if (!s.sort.count)
        return HD_OK;
    HD_TRY(lay_out(&s));
    if (end - first == bits && !prefers_radix(&s.sort)) {
        HD_TRY(hd_sort_by_merging(&s.sort, err));
    } else {
        HD_TRY(make_way_for_passes(&s, hd_radix_passes((int)(end - first))));
        HD_TRY(hd_sort_by_radix(&s.sort, first < end ? (int)first : 0, first < end ? (int)end : 0, err));
    }
    return finish(&s);
}

static hd_status segmented_sort(hd_run *run, hd_error *err)
{
    sorter s;
    HD_TRY(start(&s, run, err));
    s.sort.segments = run->other_count;
    s.sort.row_length = 0;
    for (int role = STARTS; role <= ENDS; role++)
        if (!is_integer(run->elements[role]))
            return hd_fail(err, HD_ERR_TYPING, "%s must hold integers, in the native byte order",
                           name_of(&s, role));
    HD_TRY(read_operands(&s));
    if (!s.sort.segments)
        return HD_OK;
    HD_TRY(lay_out(&s));
    HD_TRY(hd_sort_by_merging(&s.sort, err));
    return finish(&s);
}

static hd_status merge_sort(hd_run *run, hd_error *err)
{
    sorter s;
    HD_TRY(start(&s, run, err));
    s.sort.key.size = (int)hd_run_size(run, HD_ITEM);
    HD_TRY(read_operands(&s));
    if (!s.sort.count)
        return HD_OK;
    HD_TRY(lay_out(&s));
    HD_TRY(hd_sort_by_merging(&s.sort, err));
    return finish(&s);
}

#define VALUE_ROLES                                                               \
    [VALUES] = {"the input of values", "VALUES", HD_RAW_INPUT, .optional = true}, \
    [VALUES_OUT] = {"the output for the values", "VALUES_OUT", HD_RAW_OUTPUT, .optional = true}

static const hd_role number_roles[] = {
    [KEYS] = {"the input of keys", "KEYS", .kind = HD_RAW_INPUT},
    [KEYS_OUT] = {"the output for the keys", "KEYS_OUT", HD_RAW_OUTPUT, .optional = true},
    VALUE_ROLES,
    [STARTS] = {"the input of starts", "STARTS", .kind = HD_RAW_INPUT},
    [ENDS] = {"the input of ends", "ENDS", .kind = HD_RAW_INPUT},
};

static const hd_role merge_roles[] = {
    [KEYS] = {"the input of keys", "KEY", HD_READER, .gives = HD_ITEM, HD_COUNT_ITEMS},
    [KEYS_OUT] = {"the output for the keys",
                  "KEY_OUT",
                  HD_WRITER,
                  {HD_ITEM},
                  .covers = HD_COUNT_ITEMS,
                  .optional = true},
    VALUE_ROLES,
    [LESS] = {"the comparison", "LESS", HD_OPERATOR, {HD_ITEM, HD_ITEM}, .gives = HD_TRUTH},
};

const hd_algorithm hd_radix_sort = {"radix_sort", number_roles, STARTS, .drive = radix_sort};
const hd_algorithm hd_segmented_sort = {"segmented_sort", number_roles, HD_COUNT(number_roles),
                                        .drive = segmented_sort};
const hd_algorithm hd_merge_sort = {"merge_sort", merge_roles, HD_COUNT(merge_roles), merge_sort,
                                    .in_place = true};
