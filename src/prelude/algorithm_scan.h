/* What a scan carries from tile to tile, on either device. */

typedef item carry;
#define JOIN COMBINE
#define EXCLUSIVE VARIANT
