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
		"ADMIN=Summer@2024": false, "ACCESS_CODE=83920174": false, "X=CorrectHorseBattery": false, "API_KEYS=sunshine": false,
		"DBPW=sunshine": false, "X=correct-horse-battery": false, "X=mysecret": false, "QUEUE_CONNECTION=database": true,
		"AUTH_PROVIDER=keycloak": true, "ACCESS_TOKEN_EXPIRE_MINUTES=115200": true, "SESSION_COOKIE_NAME=sessionid": true,
		"EMBED_MODEL=sentence-transformers/all-MiniLM-L6-v2": true, "NODE_OPTIONS=--max-old-space-size=4096": true,
		"LOG_FORMAT=%(asctime)s %(levelname)s %(message)s": true, "MAIL_FROM=Acme Support <support@example.com>": true,
		"SSH_KEY_PATH=~/.ssh/id_ed25519": true, "CORS_ORIGINS=http://localhost:3000,http://localhost:5173": true,
		"TOKEN_URL=https://auth.example.com/oauth/token": true, "DATABASE_URI=sqlite:///instance/app.db": true,
		"SOURCE_URL=jdbc:postgresql://localhost:5432/shop": true, "CRON_SCHEDULE=0 3 * * *": true, "JWT_EXPIRES_IN=15minutes": true,
		"JAVA_OPTS=-Xmx2g -Ddb.password=sunshine": false, "API_TOKEN_NAME=f8Kq2LmZx9Tb4Rw7": false, "DB=scott/tiger@db": false,
		"ODD=hunter2": false, "SECRET_NAME=orders": true, "DB=user:hunter2@tcp(db)/x": false, "DB=Server=a;Pwd=b": false,
		"URL=https://u:p@a.example": false, "URL=https://a.example/?k=v": false, "HOOK=https://a.example/services/T0/B0/x": false,
		"USER=0123456789abcdef0123456789abcdef": false, "_=x": false, "WEBHOOK_URL=https://abc.a.example": false,
		"URL=jdbc:mysql://u:p@h/db": false, "URL=jdbc:x://h/Zk81mQp4": false, "URL=sqlserver://h;password=x": false,
	} {
		if name, value, _ := strings.Cut(line, "="); IsSetting(name, value) != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}
