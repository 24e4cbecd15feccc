package dbstat

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"

	"github.com/ncruces/go-sqlite3"
)

const (
	logHeaderSize   = 32
	frameHeaderSize = 24
)

var errUncommitted = errors.New("dbstat shows only what is committed; query it in a call of its own")

// A pageFile reads committed pages, from the write-ahead log where that has them.
type pageFile struct {
	conn         *sqlite3.Conn
	lock         *sqlite3.Stmt // unfinished, so that SQLite keeps its read lock
	size, usable int64         // of a page, with and without the bytes reserved at its end

	main  io.ReaderAt
	log   *os.File
	inLog map[int64]int64 // offsets by page number
}

func openPages(c *sqlite3.Conn) (*pageFile, error) {
	lock, _, err := c.Prepare("SELECT page_size, schema_version, page_count FROM " +
		"pragma_page_size, pragma_schema_version, pragma_page_count, (SELECT count(*) FROM main.sqlite_schema)")
	if err != nil {
		return nil, err
	}
	f := &pageFile{conn: c, lock: lock, inLog: map[int64]int64{}}
	if err := f.open(); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *pageFile) open() error {
	if !f.lock.Step() {
		return f.lock.Err()
	}
	f.size = f.lock.ColumnInt64(0)
	schemaVersion, pageCount := f.lock.ColumnInt64(1), f.lock.ColumnInt64(2)
	if pageCount == 0 {
		return errors.New("the database has no pages yet")
	}
	file, err := f.conn.FileControl("main", sqlite3.FCNTL_FILE_POINTER)
	if err != nil {
		return err
	}
	f.main = file.(io.ReaderAt)
	if err := f.indexLog(f.conn.Filename("main").WAL()); err != nil {
		return err
	}
	first, err := f.read(1)
	if err != nil {
		return err
	}
	f.usable = f.size - int64(first[20])
	writing := f.conn.TxnState("main") == sqlite3.TXN_WRITE
	if writing && (f.conn.TotalChanges() > 0 || uint32At(first, 40) != schemaVersion) {
		return errUncommitted
	}
	return nil
}

// indexLog finds the last committed copy of each page in the log: https://sqlite.org/fileformat2.html#walformat.
func (f *pageFile) indexLog(path string) (err error) {
	f.log, err = os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	header, frame := make([]byte, logHeaderSize), make([]byte, frameHeaderSize)
	pending := map[int64]int64{}
	_, err = f.log.ReadAt(header, 0)
	for at := int64(logHeaderSize); err == nil; at += frameHeaderSize + f.size {
		_, err = f.log.ReadAt(frame, at)
		// Frames with other salts are left from before the log was last restarted.
		if err != nil || !bytes.Equal(frame[8:16], header[16:24]) {
			break
		}
		pending[uint32At(frame, 0)] = at + frameHeaderSize
		if endsTransaction := uint32At(frame, 4) != 0; endsTransaction {
			maps.Copy(f.inLog, pending)
			pending = map[int64]int64{}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (f *pageFile) read(number int64) ([]byte, error) {
	if f.conn.GetInterrupt().Err() != nil {
		return nil, sqlite3.INTERRUPT
	}
	from, offset := f.main, (number-1)*f.size
	if at, ok := f.inLog[number]; ok {
		from, offset = f.log, at
	}
	data := make([]byte, f.size)
	_, err := from.ReadAt(data, offset)
	return data, err
}

func (f *pageFile) close() {
	f.lock.Close()
	if f.log != nil {
		f.log.Close()
	}
}
