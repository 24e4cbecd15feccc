package policy

import (
	"fmt"
	"strconv"
	"strings"
)

// User is who a sandbox runs as.
type User struct{ UID, GID int }

func (u User) String() string { return fmt.Sprintf("%d:%d", u.UID, u.GID) }

// MarshalText writes UID:GID.
func (u User) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

// UnmarshalText reads UID:GID.
func (u *User) UnmarshalText(text []byte) (err error) {
	*u, err = parseUser(string(text))
	return err
}

// parseUser takes numbers only: a name would be looked up in the image, which is not trusted.
func parseUser(s string) (User, error) {
	user, group, found := strings.Cut(s, ":")
	if !found {
		group = user
	}
	uid, uidErr := strconv.ParseUint(user, 10, 31)
	gid, gidErr := strconv.ParseUint(group, 10, 31)
	if uidErr != nil || gidErr != nil {
		return User{}, fmt.Errorf("%q is not UID or UID:GID; write numbers, such as 1000:1000", s)
	}
	return User{int(uid), int(gid)}, nil
}
