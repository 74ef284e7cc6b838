package master

import "os"

// ReplaceFile leaves the old content or the new, whenever this process is killed.
func ReplaceFile(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
