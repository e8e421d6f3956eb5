//! The library calls that matter, in Python, JavaScript, Ruby, Perl, PHP, Lua and awk.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::effect::Touch::{self, Delete, List, Mention, Read, Write};

#[derive(Clone, Copy)]
pub(super) enum Does {
    /// Touches the path in each of its first arguments.
    Paths(&'static [Touch]),
    /// Touches the path that it is a method of.
    Own(Touch),
    /// Reads or writes a path, as its mode says.
    Open,
    ChangeFolder,
    Run,
    Evaluate,
    /// Sends data to the address in its first argument.
    Send,
    /// Opens a database on a server.
    Connect,
    /// Reads from the network, or sends if it is given data or such a method.
    Request,
    Print,
}

/// A name with a dot matches only as a member of that module.
#[rustfmt::skip]
const CALLS: &[(Does, &str)] = &[
    (Does::Paths(&[Delete]), "rmtree removedirs os.remove unlink rmdir rmSync rmdirSync unlinkSync fs.rm promises.rm \
        removeSync Deno.remove rm_rf rm_r rm_f FileUtils.rm remove_dir remove_entry remove_tree File.delete"),
    (Does::Paths(&[Write]), "writeFile writeFileSync appendFile appendFileSync createWriteStream writeTextFile \
        writeTextFileSync Bun.write File.write IO.write file_put_contents mkdir mkdirSync makedirs mkdir_p \
        os.chmod os.chown os.truncate chmodSync truncateSync FileUtils.touch"),
    (Does::Paths(&[Read]), "readFile readFileSync createReadStream readTextFile readTextFileSync Bun.file File.read \
        IO.read File.readlines File.foreach file_get_contents readfile dotenv_values"),
    (Does::Paths(&[Mention]), "expanduser expand_path"),
    (Does::Paths(&[Read, Write]), "shutil.copy copy2 copyfile copytree copyFile copyFileSync cpSync FileUtils.cp cp_r"),
    (Does::Paths(&[Delete, Write]), "shutil.move os.rename os.replace fs.rename renameSync File.rename FileUtils.mv"),
    (Does::Paths(&[List, Write]), "symlink symlinkSync urlretrieve"),
    (Does::Own(Write), "write_text write_bytes touch symlink_to"),
    (Does::Own(Read), "read_text read_bytes"),
    (Does::Open, "open openSync fopen File.new"),
    (Does::ChangeFolder, "chdir"),
    (Does::Run, "system popen Popen subprocess.run subprocess.call sp.run check_call check_output getoutput \
        getstatusoutput execSync execFile execFileSync spawn spawnSync child_process.exec cp.exec Kernel.exec \
        shell_exec passthru proc_open os.execute execl execlp execv execvp capture2 capture3"),
    (Does::Evaluate, "eval exec Function runInThisContext runInNewContext instance_eval loadstring"),
    (Does::Send, "requests.post requests.put requests.patch requests.delete httpx.post httpx.put httpx.patch \
        httpx.delete axios.post axios.put axios.patch axios.delete HTTP.post post_form smtplib.SMTP SMTP_SSL ftplib.FTP \
        create_connection net.connect createConnection TCPSocket.new TCPSocket.open INET.new fsockopen"),
    (Does::Connect, "psycopg.connect psycopg2.connect asyncpg.connect pymysql.connect MySQLdb.connect PG.connect \
        mongoose.connect MongoClient redis.Redis mysqli_connect pg_connect"),
    (Does::Request, "fetch urlopen Request request requests.get httpx.get connect"),
    (Does::Print, "print console.log puts echo"),
];

/// Names in an expression that give away where its value comes from.
pub(super) const DECODERS: &str = "a85decode atob b32decode b64decode b85decode base64 base64_decode chr \
    codecs decode64 decode_base64 decompress fromCharCode fromhex gzinflate hex marshal pack str_rot13 \
    unhexlify unpack unpack1 urlsafe_b64decode";
pub(super) const DOWNLOADERS: &str = "HTTP LWP URI axios fetch httpx requests urlopen";
pub(super) const ENVIRONMENTS: &str = "ENV ENVIRON env environ getenv";

/// Names that build a path out of their arguments and add nothing to it.
pub(super) const PATH_HELPERS: &str = "Dir File Path Pathname abspath await expand_path expanduser \
    expandvars get glob join joinpath new os path pathlib process realpath resolve str sys";

pub(super) fn lookup(module: &str, name: &str) -> Option<Does> {
    static BY_NAME: LazyLock<HashMap<&str, Does>> = LazyLock::new(|| {
        CALLS.iter().flat_map(|(does, names)| names.split(' ').map(|name| (name, *does))).collect()
    });
    BY_NAME.get(&*format!("{module}.{name}")).or(BY_NAME.get(name)).copied()
}
