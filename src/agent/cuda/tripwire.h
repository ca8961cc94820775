/* CUPTI serves one client, and has no way to tell it that another wants a turn. So the functions
 * with which a client begins are made to jump to us, once. */
#pragma once

/* `step_back` runs after the functions are as they were, and before the job's call goes on. */
void tripwire_arm(void *cupti, void (*step_back)(void));
