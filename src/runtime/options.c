/* A backend lists its compiler's options once; the command line and the cache key both come from that. */
#include "runtime/backend.h"

int hd_options_select(const hd_option *options, int count, const hd_source *source, const char **texts)
{
    const bool applies[] = {
        [HD_ALWAYS] = true,
        [HD_IF_OPTIMIZED] = source->optimize,
        [HD_IF_UNOPTIMIZED] = !source->optimize,
        [HD_IF_BULKY] = source->optimize && source->bulky,
        [HD_IF_FASTMATH] = source->fastmath,
        [HD_IF_LINEINFO] = source->lineinfo,
        [HD_IF_RELOCATABLE] = source->relocatable,
        [HD_IF_LTO] = source->lto,
    };
    int selected = 0;
    for (int i = 0; i < count; i++)
        if (applies[options[i].when])
            texts[selected++] = options[i].text;
    return selected;
}

void hd_options_identify(const hd_option *options, int count, hd_hash *identity)
{
    for (int i = 0; i < count; i++) {
        hd_hash_add(identity, &options[i].when, sizeof options[i].when);
        hd_hash_add_string(identity, options[i].text);
    }
}
