package volume

import (
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("A size is written for people", func(size int, text string) {
	Expect(FormatBytes(int64(size))).To(Equal(text))
},
	EntryDescription("%[2]s"),
	Entry(nil, 1023, "1023 B"),
	Entry(nil, 1536, "1.5 KiB"),
	Entry(nil, 48<<20, "48.0 MiB"),
	Entry(nil, 5<<40, "5.0 TiB"),
)

var _ = Describe("A volume that is read fast", func() {
	files := []string{"config.json", "model.safetensors", "a, b.txt", "fp8/1.safetensors", "fp8/x/2.safetensors", "fp8/x/config.json"}
	DescribeTable("preloads the files that its patterns pick", func(text string, picked ...int) {
		patterns := parsed(source("@cache=emptyDir", "@preload="+text)).Reading.Preload
		for i, file := range files {
			rest := patterns
			for part := range strings.SplitSeq(file, "/") {
				rest = rest.Beneath(part)
			}
			Expect(rest.Picked()).To(Equal(slices.Contains(picked, i)), file)
		}
	},
		Entry(nil, "**", 0, 1, 2, 3, 4, 5),
		Entry(nil, "true", 0, 1, 2, 3, 4, 5),
		Entry(nil, "/", 0, 1, 2, 3, 4, 5),
		Entry(nil, "false"),
		Entry(nil, "*.safetensors", 1),
		Entry(nil, "**/*.safetensors", 1, 3, 4),
		Entry(nil, "**.safetensors", 1, 3, 4),
		Entry(nil, ` "./config.json" , /fp8/x/ ,`, 0, 4, 5),
		Entry(nil, "fp8", 3, 4, 5),
		Entry(nil, "fp8/**/[!1].*", 4),
		Entry(nil, "*.{json, safetensors},fp8/{1,3}.*", 0, 1, 3),
		Entry(nil, `a\, b.txt`, 2),
		Entry(nil, "**/**/**/x/**/**", 4, 5),
	)

	It("looks into no directory that its patterns rule out", func() {
		patterns, err := ParsePatterns("*.json, fp8/*.bin")
		Expect(err).NotTo(HaveOccurred())
		Expect(patterns.Beneath("checkpoints")).To(BeEmpty())
		Expect(patterns.Beneath("fp8")).NotTo(BeEmpty())
	})

	DescribeTable("has a read-ahead", func(entries string, size int) {
		Expect(parsed(from(entries)).Reading.ReadAhead).To(BeEquivalentTo(size))
	},
		Entry(nil, "allow-other", 0),
		Entry(nil, "@cache=emptyDir", 32*mib),
		Entry(nil, "@cache=emptyDir|@preload=**", 64*mib),
		Entry(nil, "@cache=emptyDir|@readAhead=128Ki", 128<<10),
		Entry(nil, "@cache=emptyDir|@engine=rclone|ro", 0),
		Entry(nil, "@cache=emptyDir|@engine=s3fs|ro", mib),
		Entry(nil, "@engine=s3fs|ro|@readAhead=4Mi", 4*mib),
		Entry(nil, "@engine=rclone|ro|@readAhead=4Mi", 4*mib),
	)

	DescribeTable("is read in turn only where Mountpoint has a download to lose", func(entries string, inTurn bool, requestSize int) {
		reading := parsed(from(entries)).Reading
		Expect(reading.InTurn).To(Equal(inTurn))
		Expect(reading.RequestSize()).To(BeEquivalentTo(requestSize))
	},
		Entry(nil, "allow-other", false, 0),
		Entry(nil, "@cache=emptyDir", true, 4*mib),
		Entry(nil, "@readAhead=1Mi", true, 0),
		Entry(nil, "@cache=emptyDir|@readAhead=128Ki", false, 0),
		Entry(nil, "@cache=emptyDir|@preload=**", false, 0),
		Entry(nil, "@engine=s3fs|ro|@readAhead=4Mi", false, 0),
	)

	DescribeTable("is kept", func(text string, period time.Duration) {
		Expect(parsed(source("@keepMounted=" + text)).Reading.KeepMounted).To(Equal(period))
	},
		Entry(nil, "10m", 10*time.Minute),
		Entry(nil, "10 Minutes", 10*time.Minute),
		Entry(nil, "1h30m", 90*time.Minute),
		Entry(nil, "1.5d", 36*time.Hour),
		Entry(nil, "0", time.Duration(0)),
	)

	DescribeTable("knows what its cache holds", func(entries string, size int) {
		Expect(parsed(from(entries)).Cache.Capacity()).To(BeNumerically("~", size*mib, mib))
	},
		Entry(nil, "@cache=emptyDir", 0),
		Entry(nil, "@cache=emptyDir|max-cache-size=70", 70),
		Entry(nil, "@cache=emptyDir|@cacheEmptyDirSizeLimit=100Mi|@cacheEmptyDirMedium=Memory", 95),
		Entry(nil, "@cache=ephemeral|@cacheEphemeralStorageClassName=fast|@cacheEphemeralStorageResourceRequest=100Mi|max-cache-size=500", 95),
	)

	DescribeTable("is refused with the fix", func(entries, text string) { expectRefused(from(entries), text) },
		Entry(nil, "@preload=**", "cache: emptyDir"),
		Entry(nil, "@preload=**|@cache=emptyDir|@cacheEmptyDirMedium=Memory", "cacheEmptyDirSizeLimit"),
		Entry(nil, "@preload=**|@cache=emptyDir|@engine=rclone|ro", `rclone engine cannot honour attribute "preload"`),
		Entry(nil, "@preload=**|@cache=emptyDir|@engine=s3fs|ro", `s3fs engine cannot honour attribute "preload"`),
		Entry(nil, "@preload=model[1", "bracket"),
		Entry(nil, "@preload=*.{a,b", "braces"),
		Entry(nil, "@preload=a}", "braces"),
		Entry(nil, "@preload=../other", "out of the volume"),
		Entry(nil, "@preload=s3://bucket/model", "inside the volume"),
		Entry(nil, "@preload=,", "no pattern"),
		Entry(nil, "@preload="+strings.Repeat("{a,b}", 100), "limit of 64"),
		Entry(nil, "@readAhead=4", "from 4Ki to 256Mi"),
		Entry(nil, "@readAhead=1Gi", "from 4Ki to 256Mi"),
		Entry(nil, "@readAhead=4 MiB", "such as 4Mi"),
		Entry(nil, "@keepMounted=10", "with its unit"),
		Entry(nil, "@keepMounted=true", "with its unit"),
		Entry(nil, "@keepMounted=8d", "up to 7 days"),
		Entry(nil, "@keepMounted=-1m", "up to 7 days"),
		Entry(nil, "@keepMounted=1m|@engine=rclone|allow-delete|allow-overwrite", "on a writable volume"),
	)

	DescribeTable("is warned of", func(entries, text string) {
		Expect(parsed(from(entries)).Warnings).To(ConsistOf(ContainSubstring(text)))
	},
		Entry(nil, "@readAhead=4Mi", "without a cache"),
		Entry(nil, "@cache=emptyDir|@preload=**|allow-overwrite", "cannot be overwritten"),
	)
})
