package mask

import (
	"strings"
	"testing"
)

func TestOnlyPlainSettingsGoUnmasked(t *testing.T) {
	for line, want := range map[string]bool{
		"NODE_ENV=production": true, "APP_HOST=localhost": true, "dbName=orders": true, "API_URL=http://localhost:3000/v1": true,
		"CACHE_DRIVER=memcached": true, "TITLE=My Fine Shop": true, "UPLOADS=/var/lib/my-shop/uploads/images": true,
		"MAIL_FROM=hello@example.com": true, "MAX_BYTES=10485760": true, "TOKEN_TIMEOUT=3600000": true, "ZONE=eu-west-1a": true,
		"DOCS=https://example.com/manual/v2/index.html": true, "PASSWORD_PROD=swordfish": false, "MYSQL_PWD=swordfish": false,
		"WALLET=one two three four five six seven eight nine ten eleven twelve": false, "X=a1b-2c3-d4e": false,
		"X=correct-horse-battery": false, "X=mysecret": false, "QUEUE_CONNECTION=database": true,
		"ODD=hunter2": false, "SECRET_NAME=orders": false, "DB=user:hunter2@tcp(db)/x": false, "DB=Server=a;Pwd=b": false,
		"URL=https://u:p@a.example": false, "URL=https://a.example/?k=v": false, "HOOK=https://a.example/services/T0/B0/x": false,
		"USER=0123456789abcdef0123456789abcdef": false, "_=x": false, "WEBHOOK_URL=https://abc.a.example": false,
		"URL=jdbc:mysql://u:p@h/db": false, "URL=jdbc:x://h/token": false, "URL=sqlserver://h;password=x": false,
	} {
		if name, value, _ := strings.Cut(line, "="); IsSetting(name, value) != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}
