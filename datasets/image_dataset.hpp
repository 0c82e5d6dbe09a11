#pragma once

#include <memory>

#include "datasets/reading/images.hpp"
#include "locogym/dataset.hpp"

namespace locogym::datasets {

// Each channel is standardised by its mean and deviation over the training images. `source` opens messages.
std::unique_ptr<Dataset> image_dataset(ImageSplits images, std::string source);

}  // namespace locogym::datasets
