#include "datasets/downloading/published.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdlib>

#include "datasets/downloading/download.hpp"
#include "datasets/reading/token_files.hpp"
#include "harness/base/installation.hpp"

namespace locogym::datasets {
namespace {

// Collects one data set's files. $LOCOGYM_MIRROR replaces their host with one laid out as the cache is.
class Publication {
 public:
  Publication(std::string name, std::string origin, Content content)
      : name_(std::move(name)), origin_(std::move(origin)) {
    if (!mirror().empty())
      origin_ = fmt::format("{}{}{}/", mirror(), mirror().ends_with('/') ? "" : "/", name_);
    listing_.content = content;
  }

  // `kind` is model or dataset.
  static Publication on_hub(std::string name, const std::string& repository, const std::string& kind,
                            Content content) {
    Publication set(std::move(name),
                    fmt::format("https://huggingface.co/{}{}/resolve/main/",
                                kind == "model" ? "" : "datasets/", repository),
                    content);
    if (mirror().empty()) set.hub_repository_ = repository;
    set.hub_kind_ = kind;
    return set;
  }

  Publication& add(std::vector<DataFile> Listing::* split, const std::string& file, Format format,
                   std::function<void(const std::filesystem::path&)> check) {
    files_.push_back(
        {origin_ + file, cache_folder() / name_ / file, std::move(check), hub_repository_, hub_kind_});
    (listing_.*split).push_back({files_.back().place, format});
    return *this;
  }

  [[nodiscard]] Listing fetched() const {
    fetch(files_);
    return listing_;
  }

 private:
  static std::string_view mirror() {
    const char* address = std::getenv("LOCOGYM_MIRROR");
    return address != nullptr ? address : "";
  }

  std::string name_;
  std::string hub_repository_;
  std::string hub_kind_;
  std::string origin_;
  std::vector<RemoteFile> files_;
  Listing listing_;
};

// The sums are of the training images and labels, then the test images and labels.
Listing fetch_idx(Publication set, const std::array<const char*, 4>& sums,
                  const std::array<const char*, 4>& unpacked_sums) {
  const auto sum = [&](size_t file) { return has_sha256(sums.at(file), unpacked_sums.at(file)); };
  return set.add(&Listing::training, "train-images-idx3-ubyte.gz", Format::idx_images, sum(0))
      .add(&Listing::training, "train-labels-idx1-ubyte.gz", Format::idx_labels, sum(1))
      .add(&Listing::validation, "t10k-images-idx3-ubyte.gz", Format::idx_images, sum(2))
      .add(&Listing::validation, "t10k-labels-idx1-ubyte.gz", Format::idx_labels, sum(3))
      .fetched();
}

}  // namespace

Listing fetch_shakespeare() {
  return Publication("shakespeare",
                     "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/",
                     Content::text)
      .add(&Listing::training, "input.txt", Format::text,
           has_sha256("86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"))
      .fetched();
}

Listing fetch_mnist() {
  return fetch_idx({"mnist", "https://storage.googleapis.com/cvdf-datasets/mnist/", Content::images},
                   {"440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
                    "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
                    "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
                    "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"},
                   {"", "", "", ""});
}

// Debian's dataset-fashion-mnist is compressed anew, so the sums of its content are accepted too.
Listing fetch_fashion_mnist() {
  return fetch_idx(
      {"fashion-mnist", "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/", Content::images},
      {"3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
       "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
       "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
       "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"},
      {"c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
       "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
       "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
       "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"});
}

Listing fetch_cifar10() {
  return Publication("cifar10", "https://www.cs.toronto.edu/~kriz/", Content::images)
      .add(&Listing::training, "cifar-10-binary.tar.gz", Format::cifar_archive,
           has_sha256("c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"))
      .fetched();
}

// No sums are published, so the check is of the header and the length that it promises.
Listing fetch_fineweb(int shards) {
  Publication set = Publication::on_hub("fineweb", "kjj0/fineweb10B-gpt2", "dataset", Content::tokens);
  set.add(&Listing::validation, "fineweb_val_000000.bin", Format::token_shard, open_shard);
  for (int shard = 1; shard <= shards; ++shard)
    set.add(&Listing::training, fmt::format("fineweb_train_{:06}.bin", shard), Format::token_shard,
            open_shard);
  return set.fetched();
}

std::filesystem::path fetch_gpt2_tokenizer() {
  const Listing files =
      Publication::on_hub("gpt2", "openai-community/gpt2", "model", Content::text)
          .add(&Listing::training, "vocab.json", Format::text,
               has_sha256("196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783"))
          .add(&Listing::training, "merges.txt", Format::text,
               has_sha256("1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5"))
          .fetched();
  return files.training.front().path.parent_path();
}

std::filesystem::path fetch_address(const std::string& address, const std::string& sha256) {
  // The name is kept for its extension, which tells bare tokens from text.
  const std::string name = std::filesystem::path(address.substr(0, address.find_first_of("?#"))).filename();
  const std::filesystem::path place =
      cache_folder() / "url" / fmt::format("{}-{}", sha256.substr(0, 16), name);
  fetch({{address, place, has_sha256(sha256)}});
  return place;
}

}  // namespace locogym::datasets
