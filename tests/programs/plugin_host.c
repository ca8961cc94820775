/* plugin_host SECONDS LIBRARY...: loads each in turn from one path, which it then deletes, so that
 * all of them get the same name and address. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SHARED_PATH "./plugin.so"

static void copy(const char *from, const char *to)
{
    FILE *in = fopen(from, "r"), *out = fopen(to, "w");
    if (!in || !out)
        exit(1);
    for (int byte; (byte = getc(in)) != EOF;)
        putc(byte, out);
    fclose(in);
    fclose(out);
}

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++) {
        copy(argv[i], SHARED_PATH);
        void *library = dlopen(SHARED_PATH, RTLD_NOW);
        if (!library)
            return 1;
        void (*run)(double) = dlsym(library, "plugin_run");
        run(strtod(argv[1], NULL));
        dlclose(library);
        unlink(SHARED_PATH);
    }
    return 0;
}
