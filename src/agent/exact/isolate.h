#pragma once

/* Points Zydis at our own memcpy and memset. It would otherwise get the job's, which a sanitizer
 * or a tracer may have replaced by code that cannot be entered at just any moment. */
void isolate_decoder(void);
