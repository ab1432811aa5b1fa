using System;

// The members that the sample uses, after the class reference of Godot 4.
namespace Godot
{
    public enum Error { Ok }

    public class Node
    {
        public MultiplayerApi Multiplayer { get; } = new();

        public virtual void _Ready() { }

        public virtual void _Process(double delta) { }

        public virtual void _ExitTree() { }

        public T GetNode<T>(string path) where T : class => throw new NotSupportedException();

        public Error RpcId(long peerId, string method, params object[] args) => Error.Ok;
    }

    public class Control : Node { }

    public class Button : Control
    {
        public event Action? Pressed;

        public bool Disabled { get; set; }
    }

    public class LineEdit : Control
    {
        public event Action<string>? TextSubmitted;

        public void Clear() { }
    }

    public class RichTextLabel : Control
    {
        public void AddText(string text) { }
    }

    public class MultiplayerApi
    {
        public enum RpcMode { Authority }

        public event Action<long>? PeerConnected, PeerDisconnected;

        public MultiplayerPeer? MultiplayerPeer { get; set; }
    }

    public class MultiplayerPeer
    {
        public enum TransferModeEnum { Reliable }
    }

    public class ENetMultiplayerPeer : MultiplayerPeer
    {
        public void SetBindIP(string ip) { }

        public Error CreateServer(int port) => Error.Ok;

        public Error CreateClient(string address, int port) => Error.Ok;
    }

    [AttributeUsage(AttributeTargets.Method)]
    public sealed class RpcAttribute : Attribute
    {
        public RpcAttribute(MultiplayerApi.RpcMode mode) { }

        public bool CallLocal { get; set; }

        public MultiplayerPeer.TransferModeEnum TransferMode { get; set; }
    }
}
