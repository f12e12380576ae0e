/* Says whether this build runs under AddressSanitizer, which gcc and clang announce differently. */
#ifndef GS_MACHINE_SANITIZER_H
#define GS_MACHINE_SANITIZER_H

#if defined(__SANITIZE_ADDRESS__)
#define GS_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#define GS_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#else
#define GS_ADDRESS_SANITIZER 0
#endif

#endif
