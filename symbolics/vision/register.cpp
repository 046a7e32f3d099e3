#include "symbolics/vision/families.h"

namespace symport {

void register_vision(Registry& registry) {
  vision::register_boxes(registry);
  vision::register_deformable(registry);
  vision::register_regions(registry);
}

}  // namespace symport
