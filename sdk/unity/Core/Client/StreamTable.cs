using System.Collections.Generic;
using System.Linq;
using Culvert.Wire;

namespace Culvert.Client
{
    /// <summary>The streams of one connection. This end's have the odd numbers.</summary>
    internal sealed class StreamTable
    {
        // Offers that nobody has answered count too.
        private const int MaxStreams = 512;

        private readonly Connection connection;
        private readonly Dictionary<ulong, ByteStream> streams = new();
        private ulong nextId = 1;

        public StreamTable(Connection connection) => this.connection = connection;

        /// <summary>Offers a member a stream.</summary>
        public static ByteStream Open(Membership membership, string player, string label)
        {
            membership.CheckCanSend();
            var channel = membership.Channel ?? throw CulvertException.Passing(Reasons.ConnectionLost, "the pipe is reconnecting: try again");
            var to = membership.Roster.Find(player) ?? throw new CulvertException(Reasons.NoSuchMember, $"\"{Names.Printable(player)}\" is not in the pipe: wait for it to join");
            var table = channel.Connection.Streams;
            if ((!channel.IsConnected(to) ? new(Reasons.NoSuchMember, $"\"{player}\" is away: wait for it to be back")
                : !channel.Connection.Can(Capabilities.Streams) ? new(Reasons.UnsupportedVersion, "the relay carries no streams: upgrade it")
                : !table.MakeRoom() ? new CulvertException(Reasons.LimitReached, $"a connection holds at most {MaxStreams} streams: close some")
                : null) is { } refusal)
            {
                throw refusal;
            }
            ulong id = table.nextId;
            table.nextId += 2;
            channel.Begin(FrameType.StreamOpen).Number(id).Number(to.Number).Text(label).End();
            return table.streams[id] = new ByteStream(channel, id, player, label);
        }

        /// <summary>Takes another member's stream, if there is room and its number is free.</summary>
        public ByteStream? Admit(Channel channel, ulong id, string player, string label) =>
            MakeRoom() && id % 2 == 0 && !streams.ContainsKey(id) ? streams[id] = new ByteStream(channel, id, player, label) : null;

        public List<ByteStream> Of(Channel channel) => streams.Values.Where(stream => stream.Channel == channel).ToList();

        public void Handle(FrameType type, FrameReader reader) => streams.GetValueOrDefault(reader.Number())?.Handle(type, reader);

        private bool MakeRoom()
        {
            foreach (var done in streams.Where(entry => entry.Value.IsFlushed).ToList())
            {
                streams.Remove(done.Key);
            }
            return streams.Count < MaxStreams && connection.Link.Cause == null;
        }
    }
}
