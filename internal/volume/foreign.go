package volume

import "fmt"

// foreignAttributes are names that other drivers have, or that people guess, with the option that does their job here.
var foreignAttributes = map[string]string{
	"bucketprefix": "prefix", "directory": "prefix", "folder": "prefix", "path": "prefix", "subdir": "prefix", "subpath": "prefix", "onlydir": "prefix",
	"endpoint": "endpoint-url", "url": "endpoint-url",
}

// attributeHint ends a message about an unknown attribute with what was probably meant. It may be empty.
func attributeHint(key string) string {
	if option, ok := lookUp(key); ok {
		return fmt.Sprintf("; %q is a mount option, so put it in mountOptions%s", option.name, adviceFor(option.name))
	}
	switch name := squash(key); {
	case foreignAttributes[name] != "":
		return fmt.Sprintf("; put the option %s in mountOptions%s", foreignAttributes[name], staysPut)
	case name == "mounter":
		return fmt.Sprintf("; the attribute %s chooses the program that mounts", AttributeEngine)
	case name == "options" || name == "flags":
		return "; put options in the field mountOptions, under Mountpoint's names"
	}
	return didYouMean(key, knownAttributes)
}
