using System;
using System.IO;
using System.Linq;
using System.Text;
using System.Threading.Tasks;
using Culvert.Files;
using Culvert.Net;

namespace Culvert.Tests
{
    internal static class FileTests
    {
        public static void NamesAreThoseOfGo()
        {
            var names = Json.Parse(File.ReadAllText(Path.Combine(Program.Repository, "sdk/files/testdata/names.json"))).Fields.ToList();
            Check.That(names.Count > 0, "there are no names");
            names.ForEach(name => Check.Equal(name.Value.Text, FileNames.Safe(name.Key)));
        }

        public static void AnyNameStaysInItsFolderAndFits()
        {
            string[] pieces = { ".", "..", "/", "\\", " ", ":", "nul", "COM1", ".lnk", "\u200c", "\0", "é", "\U0001F600", "\U000E0001", new string('x', 120) };
            var random = new Random(1);
            for (int i = 0; i < 3000; i++)
            {
                string sent = string.Concat(Enumerable.Range(0, random.Next(1, 9)).Select(_ => pieces[random.Next(pieces.Length)]));
                string name = FileNames.Numbered(FileNames.Safe(sent), random.Next(2) * i);
                Check.That(name == FileNames.Plain(name) && FileNames.Safe(FileNames.Safe(sent)) == FileNames.Safe(sent)
                    && !name.Any("/\\:\0".Contains) && name[^1] is not ('.' or ' ') && name[0] != '.'
                    && Encoding.UTF8.GetByteCount(name) <= 255, $"{Json.Write(sent)} became {Json.Write(name)}");
            }
        }

        public static async Task ADamagedOfferIsRefusedOrReadFaithfully()
        {
            byte[] offer = FileWire.Encode(new FileOffer("", "a.bin", 258, new byte[] { 0xaa }.Concat(new byte[31]).ToArray(), Encoding.UTF8.GetBytes("hi")));
            Check.Equal("010000000000000102AA" + new string('0', 62) + "00050002612E62696E6869", BitConverter.ToString(offer).Replace("-", ""));
            foreach (var (at, value) in Enumerable.Range(0, offer.Length).SelectMany(_ => new byte[] { 0, 1, 0x7f }, (at, value) => (at, value)))
            {
                byte[] damaged = offer.Select((old, i) => i == at ? value : old).ToArray();
                using var reader = new BinaryReader(new MemoryStream(damaged));
                try
                {
                    byte[] again = FileWire.Encode(await FileWire.ReadOfferAsync("", size => Task.FromResult(reader.ReadBytes(size) is var got && got.Length == size ? got : throw FileErrors.EndedEarly)));
                    Check.That(damaged.Take(again.Length).SequenceEqual(again), $"byte {at} as {value} is read wrongly");
                }
                catch (CulvertException e)
                {
                    Check.Equal(at == 0 ? Reasons.UnsupportedVersion : Reasons.Protocol, e.Reason);
                }
            }
        }

        public static void AbandonedPartialFilesAreBounded()
        {
            using var dir = new TempFolder();
            var partials = new Partials(dir.Path);
            string Make(char key, double daysOld)
            {
                string path = partials.PathOf(new string(key, 64));
                File.WriteAllBytes(path, new byte[100]);
                File.SetLastWriteTimeUtc(path, DateTime.UtcNow.AddDays(-daysOld));
                return path;
            }
            string Left() => string.Concat(Directory.GetFiles(dir.Path).Select(path => path[^1]).OrderBy(key => key));
            using var inUse = LockedFile.TryOpen(Make('0', 9), FileMode.Open);
            _ = (Make('1', 8), Make('2', 3), Make('3', 2), Make('4', 1));
            File.WriteAllText(Path.Combine(dir.Path, "x"), "");
            Check.Equal((300, "0234x"), (partials.Limit(spare: 1000), Left()));
            Check.Equal((200, "034x"), (partials.Limit(spare: 150), Left()));
            Check.Equal((100, "04x"), (partials.Limit(spare: -1000), Left()));
            Check.Equal((false, "0x"), (partials.Free(101), Left()));
        }

        public static void RoomCountsTheTransfersUnderWay()
        {
            using var dir = new TempFolder();
            var folder = new FileFolder(dir.Path);
            Check.That(folder.Disk.Measure() is var disk && disk.Free > 0 && disk.Size < 1L << 60, "the disk gives no figures");
            long free = 1000;
            folder.Disk.Measure = () => (10_000, free);
            Reservation Reserve(char key, long size)
            {
                File.WriteAllText(folder.Partials.PathOf(new string(key, 64)), "");
                return new Reservation(folder, folder.Partials.PathOf(new string(key, 64)), size, keepFree: 100, default);
            }
            using (var first = Reserve('1', 600))
            {
                Check.Fails(Reasons.DiskFull, "free some space", () => Reserve('2', 301));
                Reserve('2', 275).Dispose();
                free = 150;
                Check.Fails(Reasons.DiskFull, "something else took the space", () => first.Take(51, 600));
            }
            free = 1000;
            Reserve('2', 875).Dispose();
        }
    }
}
