/* Whether PT would really record here. That its event opens does not show it. */
#pragma once

#include "daemon/engine/pt/pmu.h"

/* Traces a moment of the calling thread. -EOPNOTSUPP, with the likely cause, without a PSB. */
int pt_try(const PtPmu *pmu, Error *error);

/* The same, unless the latest try succeeded. */
int pt_try_unless_proven(const PtPmu *pmu, Error *error);

/* Whether the process with this /proc directory has a virtual machine of KVM's open. */
bool process_runs_kvm_guests(int proc_fd);
