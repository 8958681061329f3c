/* Each build of the scene names its act differently, so a decoded call shows which file it is in.
 */
#pragma once

#include "tests/guest/puppet/protocol.h"

typedef void PlayScene(Scene *ret);

PlayScene play_scene;
