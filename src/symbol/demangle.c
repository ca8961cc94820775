#include "symbol/demangle.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <dlfcn.h>
#include <string.h>

#define RUST_HASH_LENGTH 19
#define CLONE_MARK " [clone "

/* Loaded on first use: libstdc++ would add a millisecond to every start. */
static char *cxx_demangle(const char *symbol)
{
    static char *(*function)(const char *, char *, size_t *, int *);
    static bool tried;
    if (!tried) {
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
        *(void **)&function = library ? dlsym(library, "__cxa_demangle") : NULL;
        tried = true;
    }
    return function ? function(symbol, NULL, NULL, NULL) : NULL;
}

static void drop_parameters(char *name)
{
    char *at = strrchr(name, ')');
    if (!at || at[1 + strspn(at + 1, " &constvolatile")])
        return;
    for (int depth = 0; at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0) {
            *at = '\0';
            return;
        }
    }
}

/* Only a template's name has one, and it ends at the last space outside any brackets. */
static const char *skip_return_type(const char *name)
{
    const char *start = name;
    int depth = 0;
    if (!ends_with(name, ">"))
        return name;
    for (const char *at = name; *at; at++) {
        if (depth == 0 && starts_with(at, "operator") && (at == name || strchr(": ", at[-1])))
            break;
        depth += (strchr("<([{", *at) != NULL) - (strchr(">)]}", *at) != NULL);
        if (depth == 0 && *at == ' ' && !starts_with(at, " const::"))
            start = at + 1;
    }
    return start;
}

static char *shorten_cxx(char *name)
{
    AUTO_TEXT struct text clones = {0};
    char *first_clone = strstr(name, CLONE_MARK);
    for (const char *at = first_clone; at; at = strstr(at, CLONE_MARK)) {
        at += strlen(CLONE_MARK);
        text_append_bytes(&clones, at, strcspn(at, "]"));
    }
    if (first_clone)
        *first_clone = '\0';
    drop_parameters(name);
    /* Rust's older scheme ends each name with a hash. */
    char *hash = strlen(name) > RUST_HASH_LENGTH ? name + strlen(name) - RUST_HASH_LENGTH : NULL;
    if (hash && starts_with(hash, "::h") && !hash[3 + strspn(hash + 3, "0123456789abcdef")])
        *hash = '\0';
    return xasprintf("%s%s", skip_return_type(name), text_string(&clones));
}

/* LLVM Flang writes _QMmodulePprocedure, with F before a host procedure. */
static char *demangle_flang(const char *symbol)
{
    struct text name = {0};
    for (const char *at = symbol + 2; *at; at++) {
        if (!isupper((unsigned char)*at))
            text_append_bytes(&name, at, 1);
        else if (name.length)
            text_append(&name, "::");
    }
    return text_take(&name);
}

static char *demangle_fortran(const char *symbol, bool fortran)
{
    const char *split = strstr(symbol, "_MOD_");
    if (starts_with(symbol, "__") && split && split > symbol + 2)
        return xasprintf("%.*s::%s", (int)(split - symbol - 2), symbol + 2, split + 5);
    if (starts_with(symbol, "_Q") && symbol[2] && strchr("MFP", symbol[2]))
        return demangle_flang(symbol);

    /* Other forms are valid C names too, so they count only in a Fortran binary. */
    int stem = (int)strcspn(symbol, ".");
    if (!fortran || stem < 2 || symbol[stem - 1] != '_' || !islower((unsigned char)symbol[0]))
        return xstrdup(symbol);
    split = strstr(symbol, "_mp_");
    if (split && split + 4 < symbol + stem)
        return xasprintf("%.*s::%.*s%s", (int)(split - symbol), symbol,
                         (int)(symbol + stem - split - 5), split + 4, symbol + stem);
    return xasprintf("%.*s%s", stem - 1, symbol, symbol + stem);
}

/* These mark a whole function that the compiler has specialised, unlike .cold or ._omp_fn. */
static void drop_specialisation_marks(char *symbol)
{
    static const char *const marks[] = {".isra.", ".constprop.", ".lto_priv.", ".llvm.",
                                        ".__uniq."};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        for (char *mark; (mark = strstr(symbol, marks[i]));) {
            const char *rest = mark + strlen(marks[i]);
            rest += strspn(rest, "0123456789");
            memmove(mark, rest, strlen(rest) + 1);
        }
    }
}

char *demangle(const char *symbol, bool fortran)
{
    AUTO_FREE char *plain = xstrndup(symbol, strcspn(symbol, "@"));
    drop_specialisation_marks(plain);
    AUTO_FREE char *cxx = starts_with(symbol, "_Z") ? cxx_demangle(plain) : NULL;
    return cxx ? shorten_cxx(cxx) : demangle_fortran(plain, fortran);
}
