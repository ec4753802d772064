from heddle.core._utils import cuda_utils as cuda_utils
