/*
 * The one check that stands between any address and a uprobe.
 *
 * A uprobe puts an int3 over an instruction, which the kernel then emulates or runs out of line.
 * That is harmless only on the first byte of an instruction, and only for instructions that every
 * supported kernel gets right. The check goes by the file alone, and trusts nothing about the site.
 */
#pragma once

#include "common/symbols/lookup.h"
#include "proto/probe-site.h"

SiteVerdict site_check(Binary *binary, const ProbeSite *site);
